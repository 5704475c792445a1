//! Bucket hashes, against values that Hive gives.

use arrow::array::*;

use super::*;

fn both(ty: HiveType, values: impl Array + 'static) -> (i32, i32) {
    let values: ArrayRef = Arc::new(values);
    let hash = |version| hash_columns([(&values, &ty)], version).unwrap()[0];
    (hash(HashVersion::V1), hash(HashVersion::V2))
}

#[test]
fn scalars_hash_as_in_hive() {
    let text = || StringArray::from(vec!["test string"]);
    assert_eq!(both(HiveType::SmallInt, Int16Array::from(vec![32767])), (32767, -684075052));
    assert_eq!(both(HiveType::Int, Int32Array::from(vec![300000])), (300000, -678663480));
    assert_eq!(both(HiveType::BigInt, Int64Array::from(vec![300000000000])), (-647710651, -888935297));
    assert_eq!(both(HiveType::Float, Float32Array::from(vec![12.34])), (1095069860, -381747602));
    assert_eq!(both(HiveType::Double, Float64Array::from(vec![12.34])), (986311098, -2070733568));
    assert_eq!(both(HiveType::String, text()), (-318923937, -138301454));
    assert_eq!(both(HiveType::Varchar(20), text()), (-189841218, -138301454));
    assert_eq!(both(HiveType::Int, Int32Array::from(vec![None])), (0, 0));
}

#[test]
fn a_value_hashes_alike_in_every_form_and_scale() {
    let decimal =
        |value, scale| Decimal128Array::from(vec![value]).with_precision_and_scale(21, scale).unwrap();
    assert_eq!(both(HiveType::Decimal(21, 1), decimal(-15, 1)).0, -15 * 31 + 1);
    assert_eq!(
        both(HiveType::Decimal(21, 1), decimal(-15, 1)),
        both(HiveType::Decimal(21, 4), decimal(-15000, 4))
    );
    let nanos = Decimal128Array::from(vec![-1_500_000_000]).with_data_type(skep_core::NANOSECONDS);
    assert_eq!(both(HiveType::Timestamp, nanos), both(HiveType::Timestamp, decimal(-1_500_000_000, 9)));
    assert_eq!(
        both(HiveType::Char(4), StringArray::from(vec!["é  "])),
        both(HiveType::Char(4), BinaryViewArray::from_iter_values(["é"]))
    );
}

#[test]
fn members_are_combined_as_columns_are() {
    let list = ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(2), None, Some(5)])]);
    assert_eq!(both(HiveType::Array(Box::new(HiveType::Int)), list).0, 2 * 31 * 31 + 5);
}
