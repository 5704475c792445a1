//! Parquet files. Columns are matched by name in any letter case, as in Hive.

use std::io::BufReader;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, new_null_array};
use arrow::datatypes::{DataType, FieldRef, Schema, TimeUnit};
use bytes::Bytes;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowWriter, ProjectionMask};
use parquet::basic::{self, Type};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::reader::{ChunkReader, Length};
use skep_core::storage::FileReader;
use skep_core::{Field, Form, HiveType, Properties};
use skep_values::{Cast, Strictness, Tz, ValueError, hive_type_of, import};

use crate::io::Cursor;
use crate::rows::BATCH_ROWS;
use crate::{Batches, Encoder, FormatError, Reading, Remarks, Result};

struct Chunks(Arc<dyn FileReader>);

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.0.size()
    }
}

impl ChunkReader for Chunks {
    type T = BufReader<Cursor>;

    fn get_read(&self, offset: u64) -> parquet::errors::Result<Self::T> {
        Ok(BufReader::with_capacity(1024, Cursor { file: self.0.clone(), offset }))
    }

    fn get_bytes(&self, start: u64, length: usize) -> parquet::errors::Result<Bytes> {
        self.0
            .read(start..start.saturating_add(length as u64))
            .map_err(|error| ParquetError::External(error.into()))
    }
}

/// A Parquet file's footer.
#[derive(Clone, Debug)]
pub struct Footer(ArrowReaderMetadata);

/// What a row group's statistics prove of one column.
#[derive(Debug, Default)]
pub struct Summary {
    /// How many of its values are null.
    pub nulls: Option<u64>,
    /// Two arrays of one value each, which is null if it is unknown. No value lies outside them.
    pub bounds: Option<(ArrayRef, ArrayRef)>,
}

fn damaged(file: &dyn FileReader) -> impl Fn(ParquetError) -> FormatError + use<> {
    let path = file.path().to_owned();
    move |source| FormatError::Parquet { path: path.clone(), source }
}

impl Footer {
    /// Reads the footer of `file`, whose timestamps are wanted in `form`.
    pub fn read(file: &Arc<dyn FileReader>, form: Form) -> Result<Self> {
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let stored =
            ArrowReaderMetadata::load(&Chunks(file.clone()), options.clone()).map_err(damaged(&**file))?;
        // Hive's own timestamps reach year 9999, which nanoseconds do not.
        let int96 = form != Form::Nanos
            && stored.parquet_schema().columns().iter().any(|column| column.physical_type() == Type::INT96);
        let schema = Schema::new(
            stored.schema().fields().iter().map(|field| preferred(field, int96)).collect::<Vec<_>>(),
        );
        Ok(Self(
            ArrowReaderMetadata::try_new(stored.metadata().clone(), options.with_schema(schema.into()))
                .map_err(damaged(&**file))?,
        ))
    }

    /// The file's columns.
    pub fn fields(&self) -> Result<Vec<Field>> {
        let field =
            |field: &FieldRef| Ok(Field::new(field.name().to_lowercase(), hive_type_of(field.data_type())?));
        self.0.schema().fields().iter().map(field).collect()
    }

    /// The rows and compressed bytes of each row group.
    pub fn row_groups(&self) -> impl Iterator<Item = (u64, u64)> {
        self.0
            .metadata()
            .row_groups()
            .iter()
            .map(|group| (group.num_rows().max(0) as u64, group.compressed_size().max(0) as u64))
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.0.schema().fields().iter().position(|field| field.name().to_lowercase() == name)
    }

    /// What is known of `field` in a row group. Nothing is, if the file has it as another type.
    pub fn summary(&self, group: usize, field: &Field) -> Summary {
        let known = || {
            let (schema, metadata) = (self.0.schema(), self.0.metadata().row_groups().get(group)?);
            let stored = schema.field(self.position(&field.name)?);
            (hive_type_of(stored.data_type()).ok()? == field.ty && !field.ty.is_nested()).then_some(())?;
            let converter =
                StatisticsConverter::try_new(stored.name(), schema, self.0.parquet_schema()).ok()?;
            let statistics = metadata.columns().get(converter.parquet_column_index()?)?.statistics()?;
            // Bounds leave NaN out, and old writers compared everything as signed numbers or bytes.
            let ordered = match stored.data_type() {
                DataType::Date32 => true,
                DataType::Utf8View | DataType::Timestamp(..) => !statistics.is_min_max_deprecated(),
                DataType::Decimal128(..) => {
                    let fits =
                        |bytes: Option<&[u8]>| bytes.is_some_and(|bytes| (1..=16).contains(&bytes.len()));
                    !statistics.is_min_max_deprecated()
                        && fits(statistics.min_bytes_opt())
                        && fits(statistics.max_bytes_opt())
                }
                other => other.is_signed_integer(),
            };
            let bounds = || {
                let exact = |array: ArrayRef| import(&array, &field.ty, Form::Lossless, Tz::UTC).ok();
                let (min, max) =
                    (converter.row_group_mins([metadata]), converter.row_group_maxes([metadata]));
                exact(min.ok()?).zip(exact(max.ok()?))
            };
            // A query may see timestamps cut to microseconds, which can take one below the least stored.
            let is_cut = matches!(stored.data_type(), DataType::Timestamp(TimeUnit::Nanosecond, _));
            Some(Summary {
                nulls: statistics.null_count_opt(),
                bounds: (ordered && !is_cut).then(bounds).flatten(),
            })
        };
        known().unwrap_or_default()
    }

    /// Reads one row group. A column that the file lacks is null, and is remarked on.
    pub fn read_group(&self, file: Arc<dyn FileReader>, group: usize, reading: Reading) -> Result<Batches> {
        let (path, damaged) = (file.path().to_owned(), damaged(&*file));
        let position = |name: &str| self.position(name);
        let positions: Vec<_> =
            reading.wanted.iter().map(|(index, _)| position(&reading.fields[*index].name)).collect();
        if group == 0 && !reading.fields.iter().any(|field| position(&field.name).is_some()) {
            reading
                .remarks
                .add("Parquet files have none of the table's columns", || path.display().to_string());
        }
        let mut roots: Vec<usize> = positions.iter().flatten().copied().collect();
        roots.sort_unstable();
        roots.dedup();
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(Chunks(file), self.0.clone())
            .with_row_groups(vec![group])
            .with_projection(ProjectionMask::roots(self.0.parquet_schema(), roots.clone()))
            .with_batch_size(BATCH_ROWS)
            .build()
            .map_err(&damaged)?;
        Ok(Box::new(reader.map(move |batch| {
            let batch = batch.map_err(|error| damaged(error.into()))?;
            let column = |((index, form), position): (&(usize, Form), &Option<usize>)| {
                let Field { name, ty } = &reading.fields[*index];
                let Some(array) = position
                    .and_then(|root| roots.binary_search(&root).ok())
                    .map(|place| batch.column(place))
                else {
                    return Ok(new_null_array(&ty.to_arrow(*form), batch.num_rows()));
                };
                note_dropped_digits(array, *form, name, &reading.remarks);
                import(array, ty, *form, reading.zone).map_err(|source| FormatError::Column {
                    path: path.clone(),
                    column: name.clone(),
                    source,
                })
            };
            reading.batch(
                reading.wanted.iter().zip(&positions).map(column).collect::<Result<_>>()?,
                batch.num_rows(),
            )
        })))
    }
}

/// The Arrow type to decode a column to, where that saves a conversion.
fn preferred(field: &FieldRef, int96: bool) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Utf8 => DataType::Utf8View,
        DataType::Timestamp(TimeUnit::Nanosecond, None) if int96 => {
            DataType::Timestamp(TimeUnit::Microsecond, None)
        }
        DataType::List(element) => DataType::List(preferred(element, int96)),
        DataType::Map(entries, sorted) => DataType::Map(preferred(entries, int96), *sorted),
        DataType::Struct(members) => {
            DataType::Struct(members.iter().map(|member| preferred(member, int96)).collect())
        }
        other => other.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

fn note_dropped_digits(array: &ArrayRef, form: Form, column: &str, remarks: &Remarks) {
    let has_nanos = matches!(array.data_type(), DataType::Timestamp(TimeUnit::Nanosecond, _))
        || *array.data_type() == skep_core::LOSSLESS_TIMESTAMP;
    let finer = |row| matches!(skep_values::Value::at(array, &HiveType::Timestamp, row), skep_values::Value::Timestamp(nanos) if nanos % 1000 != 0);
    if form == Form::Micros && has_nanos && (0..array.len()).any(finer) {
        remarks.add("batches of Parquet timestamps lost digits below a microsecond; skep.timestamp.precision=nanos keeps them", || format!("column {column}"));
    }
}

/// The codec that `parquet.compression` names; Snappy by default.
pub fn codec(properties: &Properties) -> Result<basic::Compression> {
    let name = properties.get("parquet.compression").unwrap_or("SNAPPY");
    match name.to_uppercase().as_str() {
        "UNCOMPRESSED" | "NONE" => Ok(basic::Compression::UNCOMPRESSED),
        "SNAPPY" => Ok(basic::Compression::SNAPPY),
        "GZIP" => Ok(basic::Compression::GZIP(Default::default())),
        "ZSTD" => Ok(basic::Compression::ZSTD(Default::default())),
        _ => Err(FormatError::Property {
            key: "parquet.compression",
            value: name.to_owned(),
            allowed: "UNCOMPRESSED, SNAPPY, GZIP or ZSTD",
        }),
    }
}

/// Starts a Parquet file whose rows have `fields`, with timestamps as precise as `form`.
pub fn encoder(
    fields: &[Field],
    form: Form,
    properties: &Properties,
    remarks: Remarks,
) -> Result<Box<dyn Encoder>> {
    if let Some(field) = fields.iter().find(|field| {
        field.ty.contains(&|ty| {
            matches!(ty, HiveType::Union(_) | HiveType::IntervalDayTime | HiveType::IntervalYearMonth)
        })
    }) {
        return Err(ParquetError::General(format!(
            "it has no type for column {}, of type {}",
            field.name, field.ty
        ))
        .into());
    }
    let schema = Arc::new(Schema::new(fields.iter().map(|field| field.to_arrow(form)).collect::<Vec<_>>()));
    let settings =
        WriterProperties::builder().set_compression(codec(properties)?).set_coerce_types(true).build();
    let options = ArrowWriterOptions::new().with_properties(settings).with_skip_arrow_metadata(true);
    let writer = ArrowWriter::try_new_with_options(Vec::new(), schema.clone(), options)?;
    Ok(Box::new(ParquetEncoder { writer, schema, fields: fields.to_vec(), form, remarks }))
}

struct ParquetEncoder {
    writer: ArrowWriter<Vec<u8>>,
    schema: Arc<Schema>,
    fields: Vec<Field>,
    form: Form,
    remarks: Remarks,
}

impl Encoder for ParquetEncoder {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let column = |(array, field): (&ArrayRef, &Field)| {
            if *array.data_type() == field.ty.to_arrow(self.form) {
                return Ok(array.clone());
            }
            note_dropped_digits(array, self.form, &field.name, &self.remarks);
            Cast { strictness: Strictness::Strict, zone: Tz::UTC }
                .array(array, &field.ty, &field.ty, self.form)
        };
        let columns =
            batch.columns().iter().zip(&self.fields).map(column).collect::<std::result::Result<_, _>>()?;
        Ok(self
            .writer
            .write(&RecordBatch::try_new(self.schema.clone(), columns).map_err(ValueError::from)?)?)
    }

    fn buffered(&self) -> usize {
        self.writer.memory_size() + self.writer.inner().capacity()
    }

    fn flush(&mut self) -> Result<()> {
        Ok(self.writer.flush()?)
    }

    fn take(&mut self) -> Vec<u8> {
        std::mem::take(self.writer.inner_mut())
    }

    fn finish(self: Box<Self>) -> Result<Vec<u8>> {
        Ok(self.writer.into_inner()?)
    }
}
