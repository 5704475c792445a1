import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hive.ql.io.AcidOutputFormat;
import org.apache.hadoop.hive.ql.io.RecordUpdater;
import org.apache.hadoop.hive.ql.io.orc.OrcOutputFormat;
import org.apache.hadoop.hive.serde2.objectinspector.ObjectInspectorFactory;
import org.apache.hadoop.hive.serde2.objectinspector.primitive.PrimitiveObjectInspectorFactory;
import org.apache.orc.OrcFile;
import org.apache.orc.OrcProto;
import org.apache.orc.Reader;
import org.apache.orc.TypeDescription;
import org.apache.orc.impl.RecordReaderImpl;

/** What SQL cannot ask of Hive's ORC classes. */
final class OrcFiles {
  /**
   * Starts a batch of write ids 1 to 10 with the writer that streaming ingest uses, and leaves it open.
   * The numbers 0 to 199 are flushed, a hundred for each of two write ids. Those after them are not.
   */
  static void openStreamingBatch(Configuration conf, String table) throws Exception {
    AcidOutputFormat.Options options = new AcidOutputFormat.Options(conf)
        .filesystem(FileSystem.getLocal(conf).getRaw())
        .inspector(ObjectInspectorFactory.getStandardStructObjectInspector(
            List.of("n"), List.of(PrimitiveObjectInspectorFactory.javaIntObjectInspector)))
        .bucket(0).minimumWriteId(1).maximumWriteId(10).statementId(-1).finalDestination(new Path(table));
    RecordUpdater updater = new OrcOutputFormat().getRecordUpdater(new Path(table), options);
    for (int n = 0; n < 250; n++) {
      updater.insert(1 + n / 100, List.of(n));
      if (n % 100 == 99) {
        updater.flush();
      }
    }
  }

  /** A line for each bloom filter in the first stripe of an event file: column, row group, and a digest. */
  static List<Object> bloomFilters(Configuration conf, String file) throws Exception {
    List<Object> lines = new ArrayList<>();
    try (Reader reader = OrcFile.createReader(new Path(file), OrcFile.readerOptions(conf));
        RecordReaderImpl rows = (RecordReaderImpl) reader.rows()) {
      boolean[] all = new boolean[reader.getSchema().getMaximumId() + 1];
      Arrays.fill(all, true);
      OrcProto.BloomFilterIndex[] indexes = rows.readRowIndex(0, all, all).getBloomFilterIndex();
      TypeDescription row = reader.getSchema().getChildren().get(5);
      for (TypeDescription column : row.getChildren()) {
        OrcProto.BloomFilterIndex index = indexes[column.getId()];
        for (int group = 0; index != null && group < index.getBloomFilterCount(); group++) {
          byte[] filter = index.getBloomFilter(group).toByteArray();
          lines.add(column + "\t" + group + "\t" + filter.length + "\t" + Arrays.hashCode(filter));
        }
      }
    }
    return lines;
  }
}
