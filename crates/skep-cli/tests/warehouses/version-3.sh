#!/usr/bin/env bash
# What wrote the samples of version 3 of the metastore, with the release 387f089:
#
#     version-3.sh SKEP "$PWD/version-3"
#     version-3.sh SKEP "$PWD/version-3-postgres" URL_OF_AN_EMPTY_DATABASE > version-3-postgres.sql
set -euo pipefail
dir=$2
sql=("$1" sql -w "$dir" ${3:+"--metastore=$3"})
sql+=(--hiveconf=hive.compactor.{initiator.on=false,cleaner.on=false})

# Runs a statement, and has strace kill the process as it makes a system call. The options say which.
kill_in() {
    ! strace -f -qq -o /dev/null "${@:2}" "${sql[@]}" -e "$1"
}

"${sql[@]}" -e "
    CREATE TABLE orders (id int, n int) PARTITIONED BY (p int) STORED AS ORC
        TBLPROPERTIES ('transactional'='true', 'skep.history.retention'='36500d');
    INSERT INTO orders VALUES (1, 10, 1), (2, 20, 1);
    UPDATE orders SET n = 11 WHERE id = 1;
    ALTER TABLE orders PARTITION (p = 1) COMPACT 'major' AND WAIT;
    INSERT OVERWRITE TABLE orders PARTITION (p = 1) SELECT id, n + 100 FROM orders;
    CREATE TRANSACTIONAL TABLE old_name AS SELECT 3 AS n;
    CREATE TRANSACTIONAL TABLE dropped AS SELECT 4 AS n;
    CREATE TABLE plain AS SELECT 5 AS n"

# A delta that is in its place and never commits, below one that does.
kill_in "INSERT INTO orders VALUES (9, 90, 1)" -P "$dir/orders/p=1" -e inject=fsync:signal=KILL
"${sql[@]}" -e "INSERT INTO orders VALUES (3, 30, 1)"

# Three intents. The overwrite has moved the old file away, the rename has done nothing, and the drop is half done.
kill_in "INSERT OVERWRITE TABLE plain VALUES (6)" -e inject=rename:signal=KILL:when=2
kill_in "ALTER TABLE old_name RENAME TO new_name" -e inject=rename:signal=KILL
kill_in "DROP TABLE dropped" -P "$dir/dropped/delta_0000001_0000001_0000" -e inject=unlinkat:signal=KILL:when=2

if [[ ${3:-} ]]; then
    # On PostgreSQL a dead client can only time out, and a test must not depend on the date.
    "${sql[@]}" -e "ABORT TRANSACTIONS $("${sql[@]}" -e 'SHOW TRANSACTIONS' | cut -f1 | xargs)"
    pg_dump --no-owner --rows-per-insert=100 "$3" | grep -v -e '^--' -e '^\\' -e '^$'
else
    # This folds SQLite's log into the one file.
    python3 -c 'import sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute("VACUUM"); db.close()' \
        "$dir/_metastore/metastore.db"
    rm -r "$dir/_metastore/owners"
fi
