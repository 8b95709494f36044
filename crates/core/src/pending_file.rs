//! Writing a file so that a failure loses nothing.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::Error;

/// A file that appears under its name only once it is complete.
pub struct PendingFile {
    path: PathBuf,
    /// Where it is written until then. A pipe or a device is written to directly.
    temporary: Option<TempPath>,
    writer: BufWriter<File>,
}

impl PendingFile {
    /// Refuses to replace any of `inputs`.
    pub fn create(path: &Path, inputs: &[PathBuf]) -> Result<PendingFile, Error> {
        let (file, temporary, path) = if path.metadata().is_ok_and(|found| !found.is_file()) {
            (File::create(path).map_err(Error::in_file(path))?, None, path.to_owned())
        } else {
            // A symbolic link stays, and the file that it leads to is replaced.
            let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
            if inputs.iter().any(|input| input.canonicalize().is_ok_and(|input| input == real)) {
                return Err(Error::WouldReplaceInput(path.to_owned()));
            }
            let (file, temporary) = temporary_beside(&real).map_err(Error::in_file(path))?;
            (file, Some(temporary), real)
        };
        Ok(PendingFile { path, temporary, writer: BufWriter::new(file) })
    }

    pub fn finish_with(mut self, text: &str) -> Result<(), Error> {
        self.writer.write_all(text.as_bytes()).map_err(Error::in_file(&self.path))?;
        self.finish()
    }

    pub fn finish(self) -> Result<(), Error> {
        let at = Error::in_file(&self.path);
        drop(self.writer.into_inner().map_err(|error| at(error.into_error()))?);
        let renamed = self.temporary.map_or(Ok(()), |temporary| temporary.persist(&self.path));
        renamed.map_err(|error| at(error.error))
    }
}

impl Write for PendingFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush()
    }
}

/// Made like any new file, because a temporary file's own permissions are private.
fn temporary_beside(path: &Path) -> io::Result<(File, TempPath)> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
    let file = tempfile::Builder::new()
        .prefix(".tensorscope-")
        .make_in(folder.unwrap_or(Path::new(".")), |path| File::create_new(path))?;
    Ok(file.into_parts())
}
