//! What the writer promises beyond its rows.

use arrow::array::*;
use skep_core::Properties;

use super::*;

#[test]
fn each_footer_ends_a_complete_file() {
    let (fields, file) = ([Field::new("c", HiveType::Int)], TestFile::new());
    let mut writer = file.writer(&fields, WriterOptions::default());
    let mut summaries = vec![writer.write_footer().unwrap()];
    for value in 0..3 {
        writer.write(&batch_of(vec![Arc::new(Int32Array::from(vec![value]))])).unwrap();
        writer.set_user_metadata("last", value.to_string());
        summaries.push(writer.write_footer().unwrap());
    }
    let bytes = std::fs::read(&file.path).unwrap();
    for (summary, rows) in summaries.into_iter().zip(0..) {
        let handle = LocalStorage.open(&file.path).unwrap();
        let tail = Arc::new(Tail::read(&handle, Some(summary.size)).unwrap());
        assert_eq!(
            tail.user_metadata().next().map(|(_, value)| i32::from(value[0] - b'0')),
            (0..rows).last()
        );
        let columns = tail.project(&[], &fields, Matching::Name, Form::Query);
        let read = collect(Reader::new(handle, tail, columns)).unwrap();
        assert_eq!(read.column(0).as_ref(), &Int32Array::from_iter_values(0..rows));
        assert_eq!(summary.crc32, crc32fast::hash(&bytes[..summary.size as usize]));
    }
}

#[test]
fn values_that_do_not_fit_are_refused_by_column() {
    let refusal = |ty, values: ArrayRef| {
        let file = TestFile::new();
        let mut writer = file.writer(&[Field::new("price", ty)], WriterOptions::default());
        writer.write(&batch_of(vec![values])).unwrap_err().to_string()
    };
    let too_long = refusal(HiveType::Varchar(2), Arc::new(StringArray::from(vec!["abc"])));
    assert_eq!(too_long, "cannot store column price in ORC: a value does not fit varchar(2)");
    let large = Decimal128Array::from(vec![1000]).with_precision_and_scale(9, 1).unwrap();
    assert!(refusal(HiveType::Decimal(3, 1), Arc::new(large)).contains("does not fit decimal(3,1)"));
    assert!(refusal(HiveType::Int, Arc::new(Int64Array::from(vec![1]))).contains("was given Arrow Int64"));
}

#[test]
fn bad_properties_are_refused_with_what_is_allowed() {
    let parse = |name: &str, value: &str| {
        WriterOptions::from_properties(
            &Properties::from_iter([(name, value)]),
            &[Field::new("id", HiveType::Int)],
        )
    };
    assert_eq!(parse("ORC.Compress", "snappy").unwrap().compression, skep_orc::Compression::Snappy);
    assert_eq!(parse("orc.create.index", "FALSE").unwrap().row_index_stride, 0);
    assert_eq!(parse("orc.bloom.filter.columns", " ID ").unwrap().bloom_columns, ["ID"]);
    let bad = [
        ("orc.compress", "gzip"),
        ("orc.row.index.stride", "10"),
        ("orc.bloom.filter.fpp", "1"),
        ("orc.bloom.filter.columns", "idd"),
    ];
    for (name, value) in bad {
        assert!(
            parse(name, value)
                .unwrap_err()
                .to_string()
                .contains(&format!("{name} cannot be '{value}'; it must be"))
        );
    }
}
