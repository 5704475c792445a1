//! Joins of every kind, with or without keys.
//!
//! The first input is the *built* side: its rows go in a [`Table`]. The second is the *probing* side, which streams past
//! that. If the table would not fit in memory, both sides are [divided](spill) first. Without keys, every row has the
//! same key, which makes it a nested loop.

mod kind;
mod probe;
mod spill;
mod table;

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::AcqRel;

use arrow::datatypes::{Schema, SchemaRef};

pub(crate) use self::kind::Kind;
use self::kind::{Alone, Output};
use self::table::Table;
use crate::memory::Spool;
use crate::plan::{Compiled, Formula, Start};
use crate::{KeyFilter, KeySet, Result, Stream, Wants, stream};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Join {
    pub kind: Kind,
    pub build_keys: Vec<Formula>,
    pub probe_keys: Vec<Formula>,
    /// Whether a null key matches a null key.
    pub nulls_match: bool,
    /// What a pair with equal keys must also pass. It is over the built side's columns and then the probing side's.
    pub condition: Option<Formula>,
    pub outputs: Vec<Output>,
}

/// A join that is ready for rows.
struct Ready {
    kind: Kind,
    build_keys: Vec<Compiled>,
    probe_keys: Vec<Compiled>,
    nulls_match: bool,
    condition: Option<Compiled>,
    outputs: Vec<Output>,
    build_schema: SchemaRef,
    schema: SchemaRef,
}

impl Join {
    /// The same join, giving only the outputs at `places`.
    pub fn giving(&self, places: &[usize]) -> Self {
        Self { outputs: places.iter().map(|place| self.outputs[*place]).collect(), ..self.clone() }
    }

    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        self.build_keys.iter().chain(&self.probe_keys).chain(&self.condition)
    }

    pub fn describe(&self, build_width: usize, show: &dyn Fn(&Formula) -> String) -> String {
        let equals = if self.nulls_match { "<=>" } else { "=" };
        let pair = |(build, probe): (&Formula, &Formula)| {
            let probe = probe.renamed(|place| (build_width + place).to_string());
            format!("{} {equals} {}", show(build), show(&probe))
        };
        let keys: Vec<_> = self.build_keys.iter().zip(&self.probe_keys).map(pair).collect();
        let condition = self.condition.iter().map(|condition| format!(", condition={}", show(condition)));
        format!("Join: {}, keys=[{}]{}", self.kind.name, keys.join(", "), String::from_iter(condition))
    }

    pub fn start(&self, start: &Start<'_>) -> Result<Vec<Stream>> {
        let run = start.run;
        let [build, probe] = start.inputs() else { unreachable!("a join has two inputs") };
        let ready = Arc::new(self.ready(start, build.schema(), probe.schema())?);
        let (build_wants, mut probe_wants) = self.wants(start.wants, build.schema(), probe.schema());
        let rows = Spool::of(run, build.start(run, &build_wants)?)?;
        if rows.rows() == 0 && !self.kind.probe.has_unmatched() {
            return Ok(Vec::new());
        }
        let Some(room) = Table::room_for(run, &ready, &rows) else {
            return spill::join(run, &ready, rows, probe.start(run, &probe_wants)?);
        };
        let table = Table::build(run, &ready, rows, room)?;
        if start.shortcuts().join_filters && !self.kind.probe.has_unmatched() && !self.nulls_match {
            for (key, values) in self.probe_keys.iter().zip(table.keys()) {
                if let Some(column) = key.source(probe.schema()).filter(|_| !values.data_type().is_nested()) {
                    probe_wants.filters.push(KeyFilter { column, keys: KeySet::new(values.clone()) });
                }
            }
        }
        Ok(probe_with(table, probe.start(run, &probe_wants)?))
    }

    fn ready(&self, start: &Start<'_>, build: &SchemaRef, probe: &SchemaRef) -> Result<Ready> {
        let both = || Schema::new(Vec::from_iter(build.fields().iter().chain(probe.fields()).cloned()));
        Ok(Ready {
            kind: self.kind,
            build_keys: start.compile_all(&self.build_keys, build)?,
            probe_keys: start.compile_all(&self.probe_keys, probe)?,
            nulls_match: self.nulls_match,
            condition: self
                .condition
                .as_ref()
                .map(|condition| start.compile(condition, &both()))
                .transpose()?,
            outputs: self.outputs.clone(),
            build_schema: build.clone(),
            schema: start.schema(),
        })
    }

    /// What the built side and the probing side are told. A filter goes to the side that has its column, unless rows of
    /// the other side would then come out as unmatched. One on a key goes to both.
    fn wants(&self, wants: &Wants, build: &Schema, probe: &Schema) -> (Wants, Wants) {
        let in_build = |column: usize| match self.outputs[column] {
            Output::Build(place) if self.kind.probe == Alone::Never => Some(place),
            _ => None,
        };
        let in_probe = |column: usize| match self.outputs[column] {
            Output::Probe(place) if self.kind.build == Alone::Never => Some(place),
            _ => None,
        };
        let keys = self.build_keys.iter().zip(&self.probe_keys);
        let pairs: Vec<_> =
            keys.filter_map(|(one, other)| one.source(build).zip(other.source(probe))).collect();
        let probe_twin = |place| pairs.iter().find(|pair| pair.0 == place).map(|pair| pair.1);
        let build_twin = |place| pairs.iter().find(|pair| pair.1 == place).map(|pair| pair.0);
        let spread = Wants { spread: true, ..wants.clone() };
        (
            spread.of_input(|column| in_build(column).or_else(|| build_twin(in_probe(column)?))),
            spread.of_input(|column| in_probe(column).or_else(|| probe_twin(in_build(column)?))),
        )
    }
}

/// Joins each of `inputs` with `table`. The last to end also gives the table's rows that come alone.
fn probe_with(table: Arc<Table>, mut inputs: Vec<Stream>) -> Vec<Stream> {
    if inputs.is_empty() {
        inputs.push(stream::of([]));
    }
    let unfinished = Arc::new(AtomicUsize::new(inputs.len()));
    let join_one = |input: Stream| -> Stream {
        let probed = table.clone();
        let pairs = stream::chain(input.map(move |batch| {
            let join = probed.join.clone();
            probe::probe(&probed, batch?, move |batch, matched| join.probe_rows_alone(batch, &matched))
        }));
        let table = table.clone();
        let unfinished = unfinished.clone();
        let rest = stream::later(move || {
            if unfinished.fetch_sub(1, AcqRel) == 1 { table.rows_alone() } else { Ok(stream::of([])) }
        });
        Box::new(pairs.chain(rest))
    };
    inputs.into_iter().map(join_one).collect()
}
