//! Whole files in and out.

use std::fmt::Display;
use std::io::Write;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::{Error, Result};

/// Parses a file's bytes, and names the file in any error.
pub(super) fn read<T>(
    path: &Path,
    parse: impl FnOnce(&mut [u8]) -> Result<T, String>,
) -> Result<T> {
    let bytes = std::fs::read(path).map_err(|error| error.to_string());
    let parsed = bytes.and_then(|mut bytes| parse(&mut bytes));
    parsed.map_err(|problem| Error::Read { path: path.into(), problem })
}

pub(super) fn unwritten(path: &Path, problem: impl Display) -> Error {
    Error::Write { path: path.into(), problem: problem.to_string() }
}

/// Replaces the file at `path` with `bytes`. If that fails, any old file stays whole.
pub fn write_whole(path: impl AsRef<Path>, bytes: &[u8]) -> Result<()> {
    Staged::new(path.as_ref(), &[bytes])?.commit()
}

/// A complete file beside the one that it will replace.
pub(super) struct Staged {
    file: NamedTempFile,
    path: PathBuf,
}

impl Staged {
    pub fn new(path: &Path, parts: &[&[u8]]) -> Result<Self> {
        // A link is written through, and not replaced.
        let target = path.canonicalize().unwrap_or_else(|_| path.into());
        let stage = || {
            let old = target.metadata().ok();
            if old.as_ref().is_some_and(|old| !old.is_file()) {
                return Err(std::io::Error::other("expected a regular file, or none"));
            }
            // Unlike a temporary file's default, this has the usual permissions.
            let create = |path: &Path| std::fs::File::create_new(path);
            let folder = target.parent().unwrap_or(Path::new("."));
            let mut file = tempfile::Builder::new().make_in(folder, create)?;
            if let Some(old) = old {
                file.as_file().set_permissions(old.permissions())?;
            }
            parts.iter().try_for_each(|part| file.write_all(part))?;
            file.as_file().sync_all().map(|()| file)
        };
        Ok(Self { file: stage().map_err(|error| unwritten(path, error))?, path: target })
    }

    pub fn commit(self) -> Result<()> {
        self.file.persist(&self.path).map(drop).map_err(|error| unwritten(&self.path, error))
    }
}
