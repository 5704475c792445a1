import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.Statement;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.HiveMetaStore;
import org.apache.hadoop.hive.metastore.conf.MetastoreConf;
import org.apache.hadoop.hive.metastore.security.HadoopThriftAuthBridge;
import org.apache.hadoop.hive.ql.DriverFactory;
import org.apache.hadoop.hive.ql.IDriver;
import org.apache.hadoop.hive.ql.processors.CommandProcessor;
import org.apache.hadoop.hive.ql.processors.CommandProcessorFactory;
import org.apache.hadoop.hive.ql.session.SessionState;
import org.apache.hadoop.hive.ql.txn.compactor.Cleaner;
import org.apache.hadoop.hive.ql.txn.compactor.CompactorThread;
import org.apache.hadoop.hive.ql.txn.compactor.Worker;
import org.apache.hadoop.security.UserGroupInformation;

/** Hive 4.1 on local Tez. The argument is the script that creates a metastore on Derby. */
public final class Hive4 extends Judge {
  private SessionState session;
  private boolean isServing;

  public static void main(String[] args) throws Exception {
    new Hive4(Path.of(args[0])).serve();
  }

  private Hive4(Path schema) throws Exception {
    HiveConf conf = new HiveConf();
    String url = conf.get("javax.jdo.option.ConnectionURL");
    if (conf.get("hive.metastore.uris", "").isBlank() && url.startsWith("jdbc:derby:")) {
      createMetastore(url, schema);
    }
    session = SessionState.start(conf);
  }

  private static void createMetastore(String url, Path schema) throws Exception {
    try (Connection db = DriverManager.getConnection(url); Statement statement = db.createStatement()) {
      db.setAutoCommit(false);
      for (String sql : Files.readString(schema).replaceAll("(?m)--.*$", "").split(";")) {
        if (!sql.isBlank()) {
          statement.execute(sql);
        }
      }
      db.commit();
    }
  }

  @Override
  List<Object> sql(String sql) throws Exception {
    SessionState.setCurrentSessionState(session);
    List<Object> rows = new ArrayList<>();
    String[] words = (sql.trim() + " ").split("\\s", 2);
    if (List.of("set", "reset").contains(words[0].toLowerCase(Locale.ROOT))) {
      try (CommandProcessor command = CommandProcessorFactory.get(new String[] {words[0]}, session.getConf())) {
        command.run(words[1].trim());
      }
      return rows;
    }
    try (IDriver driver = DriverFactory.newDriver(session.getConf())) {
      driver.run(sql);
      for (List<Object> page = new ArrayList<>(); driver.getResults(page); page.clear()) {
        rows.addAll(page);
      }
    }
    return rows;
  }

  @Override
  List<Object> run(String action, String path) throws Exception {
    switch (action) {
      case "worker" -> pass(new Worker());
      case "cleaner" -> pass(new Cleaner());
      case "session" -> {
        session.close();
        session = SessionState.start(new HiveConf());
      }
      case "metastore" -> serveMetastore(path.lines().toList());
      case "zone" -> java.util.TimeZone.setDefault(java.util.TimeZone.getTimeZone(path));
      case "stream" -> OrcFiles.openStreamingBatch(session.getConf(), path);
      case "blooms" -> {
        return OrcFiles.bloomFilters(session.getConf(), path);
      }
      default -> throw new IllegalArgumentException(action);
    }
    return List.of();
  }

  /**
   * Serves this JVM's metastore over Thrift on loopback. The first port also starts its background threads.
   * The lines are the port, and then settings as name=value.
   */
  private void serveMetastore(List<String> lines) {
    int port = Integer.parseInt(lines.get(0));
    Configuration conf = MetastoreConf.newMetastoreConf();
    lines.stream().skip(1).map(line -> line.split("=", 2)).forEach(setting -> conf.set(setting[0], setting[1]));
    UserGroupInformation.setConfiguration(conf);
    MetastoreConf.setVar(conf, MetastoreConf.ConfVars.THRIFT_BIND_HOST, "127.0.0.1");
    boolean startsThreads = !isServing;
    isServing = true;
    Thread server = new Thread(() -> {
      try {
        HiveMetaStore.startMetaStore(port, HadoopThriftAuthBridge.getBridge(), conf, startsThreads, null);
      } catch (Throwable failure) {
        failure.printStackTrace();
      }
    });
    server.setDaemon(true);
    server.start();
  }

  private void pass(CompactorThread thread) throws Exception {
    thread.setConf(new HiveConf(session.getConf()));
    // With its stop flag already set, the thread makes one pass.
    thread.init(new AtomicBoolean(true));
    thread.start();
    thread.join();
  }
}
