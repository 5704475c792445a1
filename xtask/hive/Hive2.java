import java.util.ArrayList;
import java.util.List;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.txn.TxnDbUtil;
import org.apache.hadoop.hive.ql.Driver;
import org.apache.hadoop.hive.ql.processors.CommandProcessorResponse;
import org.apache.hadoop.hive.ql.session.SessionState;

/** Hive 2.3 on local MapReduce and Java 8, the last release that writes ACID version 1. */
public final class Hive2 extends Judge {
  private final HiveConf conf = new HiveConf();

  public static void main(String[] args) throws Exception {
    new Hive2().serve();
  }

  private Hive2() throws Exception {
    TxnDbUtil.prepDb(conf);
    SessionState.start(conf);
  }

  @Override
  List<Object> sql(String sql) throws Exception {
    List<Object> rows = new ArrayList<>();
    Driver driver = new Driver(conf);
    try {
      CommandProcessorResponse response = driver.run(sql);
      if (response.getResponseCode() != 0) {
        throw new Exception(response.getErrorMessage(), response.getException());
      }
      for (List<Object> page = new ArrayList<>(); driver.getResults(page); page.clear()) {
        rows.addAll(page);
      }
    } finally {
      driver.close();
      driver.destroy();
    }
    return rows;
  }

  @Override
  List<Object> run(String action, String path) {
    throw new IllegalArgumentException(action);
  }
}
