//! Bounded reads and atomic writes.

use std::{
    borrow::Cow,
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

use super::FileError;

pub(super) fn read(path: &Path, limit: u64) -> Result<Vec<u8>, FileError> {
    let failed = |cause| FileError::Read { path: path.to_owned(), cause };
    let too_large = || FileError::TooLarge { path: path.to_owned(), limit };
    let file = File::open(path).map_err(failed)?;
    if file.metadata().map_err(failed)?.len() > limit {
        return Err(too_large());
    }
    // A pipe has no length, so the read itself is bounded too.
    let mut bytes = Vec::new();
    file.take(limit + 1).read_to_end(&mut bytes).map_err(failed)?;
    if bytes.len() as u64 > limit { Err(too_large()) } else { Ok(bytes) }
}

/// Text as editors save it: UTF-8, or UTF-16 after a byte-order mark. Other bytes become U+FFFD, which
/// is harmless in a comment and an error with its line elsewhere.
pub(super) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let utf16 = |units: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&units.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).into()
    };
    match bytes {
        [0xff, 0xfe, units @ ..] => utf16(units, u16::from_le_bytes),
        [0xfe, 0xff, units @ ..] => utf16(units, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, text @ ..] | text => String::from_utf8_lossy(text),
    }
}

/// A file that will appear whole or not at all.
#[derive(Debug)]
pub struct OutputFile {
    path: PathBuf,
}

impl OutputFile {
    /// Checks that the path can be written, so that a mistake shows before long work. It leaves nothing on disk.
    pub fn new(path: impl Into<PathBuf>) -> Result<Self, FileError> {
        let output = Self { path: path.into() };
        if output.path.is_dir() {
            return Err(output.failed(io::ErrorKind::IsADirectory.into()));
        }
        if let Some(target) = output.replaceable() {
            temporary_beside(&target).map_err(|cause| output.failed(cause))?;
        }
        Ok(output)
    }

    /// Writes a temporary file beside the path, and renames it into place.
    pub fn write(&self, bytes: &[u8]) -> Result<(), FileError> {
        let outcome = match self.replaceable() {
            Some(target) => replace(&target, bytes),
            None => fs::write(&self.path, bytes),
        };
        outcome.map_err(|cause| self.failed(cause))
    }

    /// The file to replace, past any link; `None` for a pipe or a device, which must be written in place.
    fn replaceable(&self) -> Option<PathBuf> {
        match fs::metadata(&self.path) {
            Ok(metadata) if !metadata.is_file() => None,
            _ => Some(fs::canonicalize(&self.path).unwrap_or_else(|_| self.path.clone())),
        }
    }

    pub(super) fn failed(&self, cause: io::Error) -> FileError {
        FileError::Write { path: self.path.clone(), cause }
    }
}

fn temporary_beside(target: &Path) -> io::Result<NamedTempFile> {
    let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // Opened here for the usual permissions, and for errors that do not name the temporary file.
    tempfile::Builder::new().make_in(folder, |path| File::create_new(path))
}

fn replace(target: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut temporary = temporary_beside(target)?;
    if let Ok(existing) = fs::metadata(target) {
        temporary.as_file().set_permissions(existing.permissions())?;
    }
    temporary.as_file_mut().write_all(bytes)?;
    temporary.as_file().sync_all()?;
    temporary.persist(target).map(drop).map_err(|error| error.error)
}
