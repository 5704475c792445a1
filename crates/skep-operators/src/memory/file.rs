//! The one temporary file that all of a statement's operators spill to.
//!
//! It never has a name, so the system removes it however the process ends. It takes one descriptor, however much is
//! spilled.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::{Buffer, MutableBuffer};
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use datafusion::common::internal_datafusion_err;
use datafusion::error::DataFusionError;
use parking_lot::Mutex;

use crate::Result;

/// Batches start at multiples of this, so that the disk gets back all of one that is no longer needed.
const BLOCK_BYTES: u64 = 4096;
/// Spilling leaves this much of the disk free, or a twentieth of a small disk. The warehouse may be on it too.
const SPARED_BYTES: u64 = 1 << 30;

/// The file, once it is needed, and where it ends.
#[derive(Default)]
pub(crate) struct SpillFile(Mutex<Option<(Arc<File>, u64)>>);

/// A batch in the file.
pub(super) struct Spilled {
    file: Arc<File>,
    start: u64,
    pub length: usize,
}

fn failure(error: io::Error) -> DataFusionError {
    let problem = format!("cannot spill to {} (TMPDIR): {error}", std::env::temp_dir().display());
    io::Error::new(error.kind(), problem).into()
}

fn require_room(file: &File, bytes: u64) -> io::Result<()> {
    let disk = rustix::fs::fstatvfs(file)?;
    let spared = SPARED_BYTES.min(disk.f_blocks * disk.f_frsize / 20);
    if disk.f_blocks > 0 && disk.f_bavail * disk.f_frsize < spared + bytes {
        return Err(io::Error::new(io::ErrorKind::StorageFull, "its disk is nearly full"));
    }
    Ok(())
}

impl SpillFile {
    /// The file, and the start of `length` unused bytes in it.
    fn allot(&self, length: u64) -> io::Result<(Arc<File>, u64)> {
        let mut state = self.0.lock();
        let (file, end) = match &mut *state {
            Some(open) => open,
            None => state.insert((Arc::new(tempfile::tempfile()?), 0)),
        };
        let start = *end;
        *end += length.next_multiple_of(BLOCK_BYTES);
        Ok((file.clone(), start))
    }

    /// Writes `batch`, which takes about `bytes`.
    pub(super) fn write(&self, batch: &RecordBatch, bytes: usize) -> Result<Spilled> {
        let mut writer = StreamWriter::try_new(Vec::with_capacity(bytes + 4096), batch.schema_ref())?;
        writer.write(batch)?;
        let encoded = writer.into_inner()?;
        let (file, start) = self.allot(encoded.len() as u64).map_err(failure)?;
        require_room(&file, encoded.len() as u64).map_err(failure)?;
        file.write_all_at(&encoded, start).map_err(failure)?;
        Ok(Spilled { file, start, length: encoded.len() })
    }
}

impl Spilled {
    pub fn read(&self) -> Result<RecordBatch> {
        let mut encoded = MutableBuffer::from_len_zeroed(self.length);
        self.file.read_exact_at(encoded.as_slice_mut(), self.start).map_err(failure)?;
        let batch = StreamDecoder::new().decode(&mut Buffer::from(encoded))?;
        batch.ok_or_else(|| internal_datafusion_err!("a spilled batch is empty"))
    }
}

#[cfg(target_os = "linux")]
impl Drop for Spilled {
    fn drop(&mut self) {
        use rustix::fs::{FallocateFlags, fallocate};
        let length = (self.length as u64).next_multiple_of(BLOCK_BYTES);
        // Where a file cannot have holes, the space comes back when the statement ends.
        _ = fallocate(
            &*self.file,
            FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE,
            self.start,
            length,
        );
    }
}
