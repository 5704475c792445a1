//! The file formats besides ORC: Parquet, and text in Hive's three SerDes. Also the CSV and JSON that
//! users bring, in [`records`].
//!
//! Invariant: a value that cannot be read is an error or is counted in [`Remarks`]; it is never just `NULL`.

mod error;
mod io;
pub mod parquet;
pub mod records;
mod remarks;
mod rows;
mod search;
pub mod text;

use arrow::array::RecordBatch;
pub use error::{FormatError, Result};
pub use io::Compression;
pub use remarks::Remarks;
pub use rows::Reading;

/// The batches of one file.
pub type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

/// Turns batches into a file's bytes.
pub trait Encoder: Send {
    /// Adds rows, in any form.
    fn write(&mut self, batch: &RecordBatch) -> Result<()>;
    /// How many bytes it holds in memory, those ready to be taken included.
    fn buffered(&self) -> usize;
    /// Makes all the rows so far ready to be taken.
    fn flush(&mut self) -> Result<()>;
    /// Takes the bytes that are ready.
    fn take(&mut self) -> Vec<u8>;
    /// Ends the file, and gives the rest of it.
    fn finish(self: Box<Self>) -> Result<Vec<u8>>;
}
