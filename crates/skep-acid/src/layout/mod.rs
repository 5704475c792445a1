//! What lies in a partition's directory, and what each thing is to a snapshot.

mod choice;
mod compaction;
mod files;
mod names;
mod survey;

pub use choice::{Item, ItemKind, Layout, Listing, State};
pub use compaction::{CompactionInputs, CompactionKind};
pub(crate) use files::{BucketFile, bucket_files, original_files};
pub use files::{DataFile, enclosing_delta, flushed_length, is_in_delta, list_files, list_rows};
pub use names::{DirKind, DirName, bucket_of_original, parse_bucket_file};
pub(crate) use names::{METADATA_FILE, SIDE_FILE_SUFFIX, VERSION_FILE, bucket_file_name};
pub use survey::{Survey, find_partitions, infer_columns, survey};
