//! A table of groups, each with a state for each function.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::logical_expr::{EmitTo, GroupsAccumulator};

use super::function::{Function, Inputs};
use crate::Result;
use crate::batch::{assemble, schema_of};
use crate::keys::KeyTable;

/// What groups are made of.
pub(super) struct Shape {
    pub key_types: Vec<DataType>,
    pub functions: Vec<Arc<Function>>,
    /// The keys, and then the columns of each function's state.
    states: SchemaRef,
}

/// What to make of finished groups, beside their keys.
#[derive(Clone)]
pub(super) enum Gives {
    /// The functions' values, in batches of this schema.
    Values(SchemaRef),
    /// Their states, which can be merged.
    States,
}

impl Shape {
    pub fn new(key_types: Vec<DataType>, functions: Vec<Arc<Function>>) -> Result<Arc<Self>> {
        let states = functions.iter().flat_map(|function| &function.state_types);
        let states = schema_of(key_types.iter().chain(states).cloned());
        Ok(Arc::new(Self { key_types, functions, states }))
    }

    /// Merges each function's columns of `states` into its accumulator.
    fn merge(
        &self,
        accumulators: &mut [Box<dyn GroupsAccumulator>],
        mut states: &[ArrayRef],
        groups: &[usize],
        count: usize,
    ) -> Result<()> {
        for (function, accumulator) in self.functions.iter().zip(accumulators) {
            let own = states.split_off(..function.state_types.len()).expect("each function has its columns");
            accumulator.merge_batch(own, groups, count)?;
        }
        Ok(())
    }

    /// The functions' values for a batch of states, each of which is a whole group.
    pub fn values(&self, states: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let rows = states.num_rows();
        let mut accumulators = self.accumulators()?;
        self.merge(
            &mut accumulators,
            &states.columns()[self.key_types.len()..],
            &Vec::from_iter(0..rows),
            rows,
        )?;
        accumulators.iter_mut().map(|accumulator| accumulator.evaluate(EmitTo::All)).collect()
    }

    fn accumulators(&self) -> Result<Vec<Box<dyn GroupsAccumulator>>> {
        let make = if self.key_types.is_empty() { Function::for_one_group } else { Function::for_groups };
        self.functions.iter().map(|function| make(function)).collect()
    }
}

pub(super) struct Groups {
    shape: Arc<Shape>,
    /// Without keys there is one group, however few the rows.
    keys: Option<KeyTable>,
    accumulators: Vec<Box<dyn GroupsAccumulator>>,
}

impl Groups {
    /// No groups yet, with room for `expected` of them.
    pub fn new(shape: &Arc<Shape>, expected: usize) -> Result<Self> {
        let keys =
            if shape.key_types.is_empty() { None } else { Some(KeyTable::new(&shape.key_types, expected)?) };
        Ok(Self { shape: shape.clone(), keys, accumulators: shape.accumulators()? })
    }

    pub fn len(&self) -> usize {
        self.keys.as_ref().map_or(1, KeyTable::len)
    }

    pub fn bytes(&self) -> usize {
        let states: usize = self.accumulators.iter().map(|accumulator| accumulator.size()).sum();
        states + self.keys.as_ref().map_or(0, KeyTable::bytes)
    }

    fn numbers(&mut self, keys: &[ArrayRef]) -> Result<Vec<usize>> {
        self.keys.as_mut().map_or(Ok(Vec::new()), |table| table.add(keys))
    }

    /// Adds rows that have `keys`. Each function takes what `inputs` gives for its place, which may be nothing.
    pub fn add_rows(
        &mut self,
        keys: &[ArrayRef],
        inputs: impl Fn(usize, &Function) -> Result<Option<Inputs>>,
    ) -> Result<()> {
        let numbers = self.numbers(keys)?;
        let count = self.len();
        for (place, (function, accumulator)) in
            self.shape.functions.iter().zip(&mut self.accumulators).enumerate()
        {
            let ((args, kept), numbers) = match inputs(place, function)? {
                Some(inputs) => (inputs, &numbers[..]),
                None => (function.no_inputs()?, &[][..]),
            };
            accumulator.update_batch(&args, numbers, kept.as_ref(), count)?;
        }
        Ok(())
    }

    /// Adds groups that have `keys` and `states`.
    pub fn add_states(&mut self, keys: &[ArrayRef], states: &[ArrayRef]) -> Result<()> {
        let numbers = self.numbers(keys)?;
        let count = self.len();
        self.shape.merge(&mut self.accumulators, states, &numbers, count)
    }

    /// A row for each group, in the order that they came.
    pub fn into_batch(mut self, gives: &Gives) -> Result<RecordBatch> {
        let rows = self.len();
        let schema = if let Gives::Values(schema) = gives { schema } else { &self.shape.states };
        if rows == 0 {
            return Ok(RecordBatch::new_empty(schema.clone()));
        }
        let mut columns = self.keys.map_or(Ok(Vec::new()), KeyTable::into_columns)?;
        for accumulator in &mut self.accumulators {
            match gives {
                Gives::Values(_) => columns.push(accumulator.evaluate(EmitTo::All)?),
                Gives::States => columns.extend(accumulator.state(EmitTo::All)?),
            }
        }
        assemble(schema, columns, rows)
    }
}
