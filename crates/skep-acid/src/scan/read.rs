//! Reads a split as record batches.
//!
//! For each batch the mask says which rows are live, each condition narrows those, and the other columns are
//! decoded only for the rows that are left. A column is not touched in a batch where none is.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter;
use arrow::datatypes::{Schema, SchemaRef};
use serde::{Deserialize, Serialize};
use skep_core::storage::FileReader;
use skep_core::{Field, Form};
use skep_orc::{BATCH_ROWS, ColumnReader, Predicate, Stripe, Tail};

use super::Table;
use super::filter::{Condition, RowFilter, Stage};
use super::mask::Mask;
use super::split::{Ids, Split};
use crate::error::{Error, Result};
use crate::row_id::row_id_type;

/// A column of a scan's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Output {
    /// The table's column of this number, under its own name. It may be asked for in several forms.
    Column(usize, Form),
    /// `ROW__ID`, of [`row_id_type`].
    RowId,
}

/// What to get from splits.
#[derive(Clone, Debug, Default)]
pub struct Read {
    /// The columns of each batch. With none, batches have only a row count, which mostly costs no reading.
    pub outputs: Vec<Output>,
    /// A condition on the rows.
    pub filter: Option<RowFilter>,
}

impl Read {
    /// Reads `outputs` from every live row.
    pub fn new(outputs: Vec<Output>) -> Self {
        Self { outputs, ..Self::default() }
    }
}

impl Table {
    /// The schema of batches of `outputs`.
    pub fn schema(&self, outputs: &[Output]) -> Result<SchemaRef> {
        let field = |output: &Output| match *output {
            Output::RowId => Ok(Field::new("ROW__ID", row_id_type()).to_arrow(Form::Query)),
            Output::Column(index, form) => match self.columns.get(index) {
                Some(column) => Ok(column.to_arrow(form)),
                None => Err(Error::NoSuchColumn { index, columns: self.columns.len() }),
            },
        };
        Ok(Arc::new(Schema::new(outputs.iter().map(field).collect::<Result<Vec<_>>>()?)))
    }

    /// Starts reading a split that a table with the same columns planned. The reader keeps one file open.
    pub fn read(&self, split: &Split, read: &Read) -> Result<SplitReader> {
        match split.live_rows().filter(|_| read.outputs.is_empty() && read.filter.is_none()) {
            Some(rows) => Ok(SplitReader {
                schema: self.schema(&[])?,
                runs: std::iter::once(0..rows).collect(),
                decoding: None,
            }),
            None => self.read_from(self.storage.open(split.path())?, split, read),
        }
    }

    pub(crate) fn read_from(
        &self,
        file: Arc<dyn FileReader>,
        split: &Split,
        read: &Read,
    ) -> Result<SplitReader> {
        let schema = self.schema(&read.outputs)?;
        let conditions = read.filter.iter().flat_map(|filter| &filter.0);
        let stage =
            |condition: &Condition| Ok(Stage::new(condition.clone(), self.schema(&condition.inputs)?));
        let stages = conditions.clone().map(stage).collect::<Result<_>>()?;
        let tail = match &split.tail {
            Some(tail) => tail.clone(),
            None => Arc::new(Tail::read(&file, Some(split.length))?),
        };
        let stripe = Stripe::open(file, tail.clone(), split.stripe)?;
        let columns = self.project(&tail, split.shape);
        let mut readers: Vec<(Output, Option<ColumnReader>)> = Vec::new();
        for output in read.outputs.iter().chain(conditions.flat_map(|condition| &condition.inputs)) {
            let reader = match *output {
                _ if readers.iter().any(|(known, _)| known == output) => continue,
                Output::Column(index, form) => {
                    Some(ColumnReader::new(&stripe, columns[index].with_form(form)))
                }
                Output::RowId if split.ids == Ids::None => {
                    return Err(Error::NoRowIds { path: split.path().to_owned() });
                }
                Output::RowId => None,
            };
            readers.push((*output, reader));
        }
        let runs = match &*split.predicate {
            predicate if *predicate == Predicate::TRUE => VecDeque::from([stripe.rows()]),
            predicate => stripe.select(predicate, &columns)?.into(),
        };
        let decoding = Decoding {
            columns: Columns { mask: Mask::new(split, &tail, &stripe), readers },
            outputs: read.outputs.clone(),
            stages,
            tests_dead_rows: true,
        };
        Ok(SplitReader { schema, runs, decoding: Some(decoding) })
    }
}

/// The live rows of a split, in order of row id, in batches of 1 to 8,192. It ends after its first error.
pub struct SplitReader {
    schema: SchemaRef,
    /// The file positions still to read.
    runs: VecDeque<Range<u64>>,
    /// None if rows are only counted.
    decoding: Option<Decoding>,
}

struct Decoding {
    columns: Columns,
    outputs: Vec<Output>,
    stages: Vec<Stage>,
    /// Testing a whole batch costs less than gathering its live rows first. That ends if a test fails.
    tests_dead_rows: bool,
}

struct Columns {
    mask: Mask,
    /// One for each distinct output and input. Row ids come from the mask.
    readers: Vec<(Output, Option<ColumnReader>)>,
}

/// Some rows of a batch, and the columns decoded for them so far.
struct Chosen {
    rows: Range<u64>,
    pick: Option<Vec<u32>>,
    decoded: Vec<(Output, ArrayRef)>,
}

impl Chosen {
    fn len(&self) -> usize {
        self.pick.as_ref().map_or((self.rows.end - self.rows.start) as usize, Vec::len)
    }

    /// Keeps the rows that `kept` marks, and of the columns decoded so far those still `needed`.
    fn narrow(&mut self, kept: BooleanBuffer, needed: impl Fn(&Output) -> bool) -> Result<()> {
        let count = kept.count_set_bits();
        if count == kept.len() {
            return Ok(());
        }
        let mut pick = Vec::with_capacity(count);
        if count * 8 > kept.len() * 7 {
            kept.set_slices().for_each(|(start, end)| pick.extend(start as u32..end as u32));
        } else {
            pick.extend(kept.set_indices_u32());
        }
        if let Some(earlier) = &self.pick {
            pick.iter_mut().for_each(|index| *index = earlier[*index as usize]);
        }
        self.pick = Some(pick);
        self.trim();
        self.decoded.retain(|(output, _)| needed(output));
        let kept = BooleanArray::new(kept, None);
        for (_, array) in &mut self.decoded {
            *array = filter(array, &kept)?;
        }
        Ok(())
    }

    /// Shrinks `rows` to just what is picked, so that columns can seek to it and stop after it.
    fn trim(&mut self) {
        let Some(pick) = &mut self.pick else { return };
        let (Some(&first), Some(&last)) = (pick.first(), pick.last()) else { return };
        if ((last - first) as u64) < (self.rows.end - self.rows.start) / 2 {
            pick.iter_mut().for_each(|offset| *offset -= first);
            self.rows = self.rows.start + u64::from(first)..self.rows.start + u64::from(last) + 1;
        }
    }
}

impl Decoding {
    fn batch(&mut self, rows: Range<u64>, schema: &SchemaRef) -> Result<Option<RecordBatch>> {
        let mut live = self.columns.mask.live(rows.clone())?;
        let mut chosen = Chosen { pick: None, rows, decoded: Vec::new() };
        for index in 0..self.stages.len() {
            let (stage, later) = self.stages[index..].split_first_mut().expect("the index is in range");
            if !stage.is_active() {
                continue;
            }
            let needed = |output: &Output| {
                self.outputs.contains(output)
                    || later.iter().any(|stage| stage.is_active() && stage.condition.inputs.contains(output))
            };
            if let Some(live) = live.take() {
                if self.tests_dead_rows && live.count_set_bits() * 4 >= live.len() {
                    if let Ok(passed) = self.columns.test(stage, &mut chosen) {
                        chosen.narrow(&passed & &live, needed)?;
                        continue;
                    }
                    self.tests_dead_rows = false;
                }
                chosen.narrow(live, |_| true)?;
            }
            if chosen.len() == 0 {
                return Ok(None);
            }
            let passed = self.columns.test(stage, &mut chosen)?;
            chosen.narrow(passed, needed)?;
        }
        if let Some(live) = live {
            chosen.narrow(live, |_| true)?;
        }
        if chosen.len() == 0 {
            return Ok(None);
        }
        self.columns.assemble(&self.outputs, schema, &mut chosen).map(Some)
    }
}

impl Columns {
    fn test(&mut self, stage: &mut Stage, chosen: &mut Chosen) -> Result<BooleanBuffer> {
        stage.test(&self.assemble(&stage.condition.inputs, &stage.schema, chosen)?)
    }

    fn assemble(
        &mut self,
        outputs: &[Output],
        schema: &SchemaRef,
        chosen: &mut Chosen,
    ) -> Result<RecordBatch> {
        let mut arrays = Vec::with_capacity(outputs.len());
        for output in outputs {
            if let Some((_, array)) = chosen.decoded.iter().find(|(known, _)| known == output) {
                arrays.push(array.clone());
                continue;
            }
            let (rows, pick) = (chosen.rows.clone(), chosen.pick.as_deref());
            let array = match self.readers.iter_mut().find(|(known, _)| known == output) {
                Some((_, Some(reader))) => reader.read(rows, pick)?,
                _ => self.mask.ids(rows, pick)?.to_array(),
            };
            chosen.decoded.push((*output, array.clone()));
            arrays.push(array);
        }
        batch(schema, arrays, chosen.len())
    }
}

fn batch(schema: &SchemaRef, arrays: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        arrays,
        &RecordBatchOptions::new().with_row_count(Some(rows)),
    )?)
}

impl SplitReader {
    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        while let Some(run) = self.runs.pop_front() {
            let end = run.end.min(run.start + BATCH_ROWS as u64);
            if end < run.end {
                self.runs.push_front(end..run.end);
            }
            let found = match &mut self.decoding {
                _ if run.is_empty() => None,
                Some(decoding) => decoding.batch(run.start..end, &self.schema)?,
                None => Some(batch(&self.schema, Vec::new(), (end - run.start) as usize)?),
            };
            if found.is_some() {
                return Ok(found);
            }
        }
        Ok(None)
    }
}

impl Iterator for SplitReader {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_batch().inspect_err(|_| self.runs.clear()).transpose()
    }
}
