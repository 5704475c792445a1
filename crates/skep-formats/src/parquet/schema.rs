//! Changes the types of a Parquet schema's columns, and keeps its shape.

use std::sync::Arc;

use parquet::errors::Result;
use parquet::schema::types::{PrimitiveTypeBuilder, SchemaDescriptor, Type, TypePtr};

/// `schema` with each leaf for which `replace` starts another type changed to that.
pub(super) fn with_leaves(
    schema: &SchemaDescriptor,
    replace: impl Fn(&Type) -> Option<PrimitiveTypeBuilder<'_>>,
) -> Result<SchemaDescriptor> {
    Ok(SchemaDescriptor::new(visit(&schema.root_schema_ptr(), &replace)?))
}

fn visit(node: &TypePtr, replace: &impl Fn(&Type) -> Option<PrimitiveTypeBuilder<'_>>) -> Result<TypePtr> {
    if let Type::GroupType { basic_info, fields } = &**node {
        let fields = fields.iter().map(|field| visit(field, replace)).collect::<Result<_>>()?;
        return Ok(Arc::new(Type::GroupType { basic_info: basic_info.clone(), fields }));
    }
    match replace(node) {
        Some(leaf) => Ok(Arc::new(leaf.with_repetition(node.get_basic_info().repetition()).build()?)),
        None => Ok(node.clone()),
    }
}
