import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.Statement;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.hadoop.hive.conf.HiveConf;
import org.apache.hadoop.hive.metastore.api.FieldSchema;
import org.apache.hadoop.hive.ql.DriverFactory;
import org.apache.hadoop.hive.ql.IDriver;
import org.apache.hadoop.hive.ql.processors.CommandProcessor;
import org.apache.hadoop.hive.ql.processors.CommandProcessorFactory;
import org.apache.hadoop.hive.ql.session.SessionState;
import org.apache.hadoop.hive.ql.txn.compactor.Cleaner;
import org.apache.hadoop.hive.ql.txn.compactor.CompactorThread;
import org.apache.hadoop.hive.ql.txn.compactor.Worker;

/**
 * Real Hive in one JVM. Reads one JSON request a line from standard input and answers each with one line:
 * {"sql": "..."} runs a statement, and {"run": "worker"} or {"run": "cleaner"} one pass of the compactor.
 * The answer is {"rows": [...], "types": [...]} or {"error": "..."}. The argument is the metastore's schema script.
 */
public final class Judge {
  private static final ObjectMapper JSON = new ObjectMapper();

  public static void main(String[] args) throws Exception {
    PrintStream answers = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    System.setOut(System.err);
    HiveConf conf = new HiveConf();
    createSchema(conf.get("javax.jdo.option.ConnectionURL"), Path.of(args[0]));
    SessionState session = new SessionState(conf);
    SessionState.start(session);
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = requests.readLine()) != null; ) {
      JsonNode request = JSON.readTree(line);
      Map<String, Object> answer;
      try {
        answer = request.has("sql") ? sql(conf, request.get("sql").asText()) : run(conf, request.get("run").asText());
      } catch (Exception | LinkageError | AssertionError e) {
        e.printStackTrace();
        answer = Map.of("error", e.toString());
      }
      SessionState.setCurrentSessionState(session);
      answers.println(JSON.writeValueAsString(answer));
    }
    Runtime.getRuntime().halt(0);
  }

  private static void createSchema(String url, Path script) throws Exception {
    try (Connection db = DriverManager.getConnection(url); Statement statement = db.createStatement()) {
      db.setAutoCommit(false);
      for (String sql : Files.readString(script).replaceAll("(?m)--.*$", "").split(";")) {
        if (!sql.isBlank()) {
          statement.execute(sql);
        }
      }
      db.commit();
    }
  }

  private static Map<String, Object> sql(HiveConf conf, String sql) throws Exception {
    List<Object> rows = new ArrayList<>();
    List<String> types = new ArrayList<>();
    String[] words = sql.trim().split("\\s+", 2);
    if (words[0].equalsIgnoreCase("set")) {
      try (CommandProcessor set = CommandProcessorFactory.get(new String[] {"set"}, conf)) {
        set.run(words[1]);
      }
    } else {
      try (IDriver driver = DriverFactory.newDriver(conf)) {
        driver.run(sql);
        for (List<Object> page = new ArrayList<>(); driver.getResults(page); page.clear()) {
          rows.addAll(page);
        }
        if (driver.getSchema() != null && driver.getSchema().isSetFieldSchemas()) {
          for (FieldSchema field : driver.getSchema().getFieldSchemas()) {
            types.add(field.getType());
          }
        }
      }
    }
    return Map.of("rows", rows, "types", types);
  }

  private static Map<String, Object> run(HiveConf conf, String part) throws Exception {
    CompactorThread thread = part.equals("worker") ? new Worker() : new Cleaner();
    thread.setConf(new HiveConf(conf));
    // With its stop flag already set, the thread makes one pass.
    thread.init(new AtomicBoolean(true));
    thread.start();
    thread.join();
    return Map.of("rows", List.of(), "types", List.of());
  }
}
