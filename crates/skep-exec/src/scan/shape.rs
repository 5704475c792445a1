//! The columns that a scan offers, and where each comes from.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use skep_acid::{Output, row_id_type};
use skep_binder::{ROW_ID, SourceColumn};
use skep_core::{Field, Form, HiveType};

/// The hidden column that names a row's file.
pub(crate) const FILE_NAME: &str = "input__file__name";

/// Where a column's values come from.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Slot {
    /// The files.
    Stored(Output),
    /// The piece's constant of this number, such as a partition's value.
    Constant(usize),
    FileName,
}

/// The stored columns, then the constants, then the hidden ones.
#[derive(Debug)]
pub struct Shape {
    /// The columns that the files hold.
    pub stored: Vec<Field>,
    /// The columns that have one value in each piece.
    pub constants: Vec<Field>,
    /// The form that values are read in.
    pub form: Form,
    /// One for each field of `schema`.
    pub(super) slots: Vec<Slot>,
    /// The provider's schema.
    pub schema: SchemaRef,
    /// What the binder sees.
    pub columns: Vec<SourceColumn>,
}

impl Shape {
    /// Rows that are `changeable` have ids, and a lossless twin of each column that needs one.
    pub fn new(stored: Vec<Field>, constants: Vec<Field>, form: Form, changeable: bool) -> Arc<Self> {
        let mut all: Vec<(Field, Slot)> = Vec::new();
        all.extend(stored.iter().cloned().zip((0..).map(|index| Slot::Stored(Output::Column(index, form)))));
        all.extend(constants.iter().cloned().zip((0..).map(Slot::Constant)));
        let visible = all.len();
        if all.iter().all(|(field, _)| field.name != FILE_NAME) {
            all.push((Field::new(FILE_NAME, HiveType::String), Slot::FileName));
        }
        all.extend(changeable.then(|| (Field::new(ROW_ID, row_id_type()), Slot::Stored(Output::RowId))));
        let column = |(index, (field, _)): (usize, &(Field, Slot))| SourceColumn {
            hidden: index >= visible,
            ..SourceColumn::new(field)
        };
        let mut columns: Vec<_> = all.iter().enumerate().map(column).collect();
        let (mut fields, mut slots): (Vec<_>, Vec<_>) =
            all.iter().map(|(field, slot)| (field.to_arrow(form), *slot)).unzip();
        for (index, field) in stored.iter().enumerate().filter(|_| changeable) {
            // No name in SQL has a capital letter.
            let twin = field.to_arrow(Form::Lossless).with_name(format!("{}#Stored", field.name));
            if twin.data_type() != fields[index].data_type() {
                columns[index].lossless = Some(twin.name().clone());
                fields.push(twin);
                slots.push(Slot::Stored(Output::Column(index, Form::Lossless)));
            }
        }
        Arc::new(Self { stored, constants, form, slots, schema: Arc::new(Schema::new(fields)), columns })
    }

    pub(super) fn slot(&self, name: &str) -> Option<Slot> {
        self.schema.index_of(name).ok().map(|index| self.slots[index])
    }

    /// The positions of the columns that `*` stands for.
    pub fn visible(&self) -> Vec<usize> {
        (0..self.stored.len() + self.constants.len()).collect()
    }
}
