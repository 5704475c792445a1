//! A stored file as a stream of bytes or of text.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;
use std::sync::Arc;

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use skep_core::storage::{FileReader, StorageError};

use crate::{FormatError, Result};

pub(crate) const BUFFER_BYTES: usize = 256 << 10;

/// Reads a stored file from some offset on.
pub struct Cursor {
    pub(crate) file: Arc<dyn FileReader>,
    pub(crate) offset: u64,
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let end = self.file.size().min(self.offset.saturating_add(buffer.len() as u64));
        let bytes = self.file.read(self.offset.min(end)..end).map_err(|error| error.source)?;
        buffer[..bytes.len()].copy_from_slice(&bytes);
        self.offset += bytes.len() as u64;
        Ok(bytes.len())
    }
}

/// How a text file is compressed. As in Hadoop, its name says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum Compression {
    None,
    Gzip,
    Bzip2,
    Deflate,
    Zstd,
}

impl Compression {
    /// The compression that the name of `path` announces.
    pub fn of(path: &Path) -> Result<Self> {
        let refuse = |codec| Err(FormatError::Codec { path: path.to_owned(), codec });
        match path.extension().unwrap_or_default().to_ascii_lowercase().as_encoded_bytes() {
            b"gz" => Ok(Self::Gzip),
            b"bz2" => Ok(Self::Bzip2),
            b"deflate" => Ok(Self::Deflate),
            b"zst" => Ok(Self::Zstd),
            b"snappy" => refuse("Snappy"),
            b"lz4" => refuse("LZ4"),
            b"lzo" | b"lzo_deflate" => refuse("LZO"),
            b"zip" => refuse("ZIP"),
            _ => Ok(Self::None),
        }
    }

    /// What the name of a file compressed this way ends in.
    pub fn extension(self) -> &'static str {
        match self {
            Self::None => "",
            Self::Gzip => ".gz",
            Self::Bzip2 => ".bz2",
            Self::Deflate => ".deflate",
            Self::Zstd => ".zst",
        }
    }

    pub(crate) fn compressor(self) -> Result<Compressor> {
        let level = flate2::Compression::default();
        Ok(match self {
            Self::None => Compressor::None(Vec::new()),
            Self::Gzip => Compressor::Gzip(flate2::write::GzEncoder::new(Vec::new(), level)),
            Self::Deflate => Compressor::Deflate(flate2::write::ZlibEncoder::new(Vec::new(), level)),
            Self::Bzip2 => {
                Compressor::Bzip2(bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::default()))
            }
            Self::Zstd => Compressor::Zstd(zstd::Encoder::new(Vec::new(), 0).map_err(FormatError::Compress)?),
        })
    }
}

/// Compresses into memory.
pub(crate) enum Compressor {
    None(Vec<u8>),
    Gzip(flate2::write::GzEncoder<Vec<u8>>),
    Deflate(flate2::write::ZlibEncoder<Vec<u8>>),
    Bzip2(bzip2::write::BzEncoder<Vec<u8>>),
    Zstd(zstd::Encoder<'static, Vec<u8>>),
}

impl Compressor {
    /// Adds `bytes`, and gives the output that is ready.
    pub fn compress(&mut self, bytes: &[u8]) -> Result<Vec<u8>> {
        let written = match self {
            Self::None(out) => out.write_all(bytes).map(|()| out),
            Self::Gzip(encoder) => encoder.write_all(bytes).map(|()| encoder.get_mut()),
            Self::Deflate(encoder) => encoder.write_all(bytes).map(|()| encoder.get_mut()),
            Self::Bzip2(encoder) => encoder.write_all(bytes).map(|()| encoder.get_mut()),
            Self::Zstd(encoder) => encoder.write_all(bytes).map(|()| encoder.get_mut()),
        };
        written.map(std::mem::take).map_err(FormatError::Compress)
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        match self {
            Self::None(out) => Ok(out),
            Self::Gzip(encoder) => encoder.finish(),
            Self::Deflate(encoder) => encoder.finish(),
            Self::Bzip2(encoder) => encoder.finish(),
            Self::Zstd(encoder) => encoder.finish(),
        }
        .map_err(FormatError::Compress)
    }
}

/// The file's bytes, decompressed.
pub(crate) fn open_bytes(file: Arc<dyn FileReader>) -> Result<Box<dyn Read + Send>> {
    let path = file.path().to_owned();
    let stored = BufReader::with_capacity(BUFFER_BYTES, Cursor { file, offset: 0 });
    Ok(match Compression::of(&path)? {
        Compression::None => Box::new(stored),
        Compression::Gzip => Box::new(flate2::bufread::MultiGzDecoder::new(stored)),
        Compression::Deflate => Box::new(flate2::bufread::ZlibDecoder::new(stored)),
        Compression::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(stored)),
        Compression::Zstd => {
            Box::new(zstd::Decoder::with_buffer(stored).map_err(StorageError::of("read", &path))?)
        }
    })
}

/// Whether the file's bytes are its text, so that reading can start anywhere in it.
pub(crate) fn is_plain(file: &dyn FileReader, encoding: Option<&'static Encoding>) -> Result<bool> {
    if encoding.is_some() || Compression::of(file.path())? != Compression::None {
        return Ok(false);
    }
    let marked = Encoding::for_bom(&file.read(0..file.size().min(3))?);
    Ok(marked.is_none_or(|(encoding, _)| encoding == encoding_rs::UTF_8))
}

/// The file's text as UTF-8. A byte-order mark overrides `encoding`; with neither, the bytes pass through.
pub(crate) fn open_text(
    file: Arc<dyn FileReader>,
    encoding: Option<&'static Encoding>,
) -> Result<Box<dyn BufRead + Send>> {
    let text = DecodeReaderBytesBuilder::new()
        .encoding(encoding)
        .bom_override(true)
        .strip_bom(true)
        .utf8_passthru(true)
        .build(open_bytes(file)?);
    Ok(Box::new(BufReader::with_capacity(BUFFER_BYTES, text)))
}
