//! Computes a function once for each distinct value of a batch, where the batch repeats its values.
//!
//! Text is told apart by its views, without reading it. Equal short strings have equal views, and so do the equal
//! strings of an ORC dictionary. Other equal strings count as distinct, which costs only time.

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::compute::take;
use arrow::datatypes::*;

use crate::Result;

/// After this many rows, the search is given up unless it has met [`LEAST_REPEATS`].
const TRIAL_ROWS: usize = 512;
/// About what 4,000 equally common values give.
const LEAST_REPEATS: usize = 32;
const NONE: u32 = u32::MAX;

/// What `run` gives for `arrays`. If only one of them varies, `run` may see just its distinct values.
pub(crate) fn once_per_value(
    arrays: &[ArrayRef],
    run: impl FnOnce(&[ArrayRef]) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let mut varying = (0..arrays.len()).filter(|index| arrays[*index].len() != 1);
    let (Some(index), None) = (varying.next(), varying.next()) else { return run(arrays) };
    let Some(Repeats { firsts, codes }) = Repeats::of(&arrays[index]) else { return run(arrays) };
    let mut distinct = arrays.to_vec();
    distinct[index] = take(&arrays[index], &UInt32Array::from(firsts), None)?;
    Ok(take(&run(&distinct)?, &UInt32Array::from(codes), None)?)
}

struct Repeats {
    /// The row where each distinct value first stands.
    firsts: Vec<u32>,
    /// For each row, its value's place in `firsts`.
    codes: Vec<u32>,
}

impl Repeats {
    fn of(array: &dyn Array) -> Option<Self> {
        if array.len() < TRIAL_ROWS {
            return None;
        }
        let nulls = array.nulls();
        let fold = |bits: u128| {
            (bits as u64).rotate_left(23) ^ ((bits >> 64) as u64).wrapping_mul(0x2545_f491_4f6c_dd1d)
        };
        match array.data_type() {
            DataType::Utf8View => Self::find(array.as_string_view().views(), nulls, fold),
            DataType::Decimal128(..) => {
                Self::find(array.as_primitive::<Decimal128Type>().values(), nulls, |key| fold(key as u128))
            }
            DataType::Int64 => {
                Self::find(array.as_primitive::<Int64Type>().values(), nulls, |key| key as u64)
            }
            DataType::Int32 => {
                Self::find(array.as_primitive::<Int32Type>().values(), nulls, |key| key as u64)
            }
            DataType::Date32 => {
                Self::find(array.as_primitive::<Date32Type>().values(), nulls, |key| key as u64)
            }
            _ => None,
        }
    }

    /// `None` if more than half of `keys` are distinct, or look as if they will be.
    fn find<K: Copy + Eq>(keys: &[K], nulls: Option<&NullBuffer>, bits: impl Fn(K) -> u64) -> Option<Self> {
        // A hash table of codes, which is never more than a quarter full.
        let mut slots = vec![NONE; (2 * keys.len()).next_power_of_two()];
        let shift = u64::BITS - slots.len().ilog2();
        let mut null_code = NONE;
        let mut firsts: Vec<u32> = Vec::with_capacity(TRIAL_ROWS);
        let mut codes = Vec::with_capacity(keys.len());
        for (row, key) in keys.iter().enumerate() {
            let is_null = nulls.is_some_and(|nulls| nulls.is_null(row));
            let mut slot = (bits(*key).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> shift) as usize;
            while slots[slot] != NONE && keys[firsts[slots[slot] as usize] as usize] != *key {
                slot = (slot + 1) & (slots.len() - 1);
            }
            let code = if is_null { &mut null_code } else { &mut slots[slot] };
            if *code == NONE {
                *code = firsts.len() as u32;
                firsts.push(row as u32);
                let is_varied = row < TRIAL_ROWS && firsts.len() > TRIAL_ROWS - LEAST_REPEATS;
                if is_varied || firsts.len() > keys.len() / 2 {
                    return None;
                }
            }
            codes.push(*code);
        }
        Some(Self { firsts, codes })
    }
}
