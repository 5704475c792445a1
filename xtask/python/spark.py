"""Runs statements in a local Spark whose metastore is on loopback, in the protocol of hive/Judge.java.

Usage: spark.py PORT [DIRECTORY OF HIVE 3.1'S JARS]
"""

import json
import os
import sys

from pyspark.sql import SparkSession


def main() -> None:
    port, *hive3_jars = sys.argv[1:]
    # Spark's JVM inherits standard output, and prints to it.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    os.environ["PATH"] = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
    builder = SparkSession.builder.master("local[1]").enableHiveSupport()
    builder.config("spark.ui.enabled", "false")
    builder.config("spark.hadoop.hive.metastore.uris", f"thrift://127.0.0.1:{port}")
    for jars in hive3_jars:
        builder.config("spark.sql.hive.metastore.version", "3.1.3")
        builder.config("spark.sql.hive.metastore.jars", f"{jars}/*")
    spark = builder.getOrCreate()
    for line in sys.stdin:
        answer: dict[str, object]
        try:
            rows = spark.sql(json.loads(line)["sql"]).collect()
            answer = {"rows": ["\t".join(map(str, row)) for row in rows]}
        except Exception as error:  # noqa: BLE001 - Java's exceptions come in several wrappers
            answer = {"error": str(error)}
        print(json.dumps(answer), file=answers, flush=True)


if __name__ == "__main__":
    main()
