//! Making sense of the files that the user gave.

use std::sync::Arc;

use tensorscope_formats::{ExternalFiles, decode_text, is_backend_table};
use tensorscope_graph::{ByteSource, Graph, Tensor};
use tensorscope_web::blob::BlobSource;
use tensorscope_web::protocol::{Answer, NamedFile};

use crate::Fault;

/// An array file is read whole, and the module's memory is 4 GB.
const MAX_ARRAY_FILE_BYTES: u64 = 1 << 30;

pub fn source(file: &NamedFile) -> Arc<dyn ByteSource> {
    Arc::new(BlobSource(file.file.clone().into()))
}

/// The files that came with a model.
pub struct Companions<'a> {
    pub model: &'a NamedFile,
    pub files: &'a [NamedFile],
}

impl ExternalFiles for Companions<'_> {
    /// By its path from the model's folder. Files picked one by one have lost their folders, so
    /// failing that, by name: the one added last.
    fn open(&self, relative_path: &str) -> Option<Arc<dyn ByteSource>> {
        let folder = self.model.path.strip_suffix(self.model.name()).unwrap_or_default();
        let name = relative_path.rsplit('/').next();
        let at_path = |file: &&NamedFile| file.path.strip_prefix(folder) == Some(relative_path);
        let by_name = |file: &&NamedFile| {
            Some(file.name()) == name && (folder.is_empty() || !file.path.contains('/'))
        };
        let files = || self.files.iter().rev();
        files().find(at_path).or_else(|| files().find(by_name)).map(source)
    }
}

/// The arrays in `.npy` and `.npz` files, by the name of their input.
pub fn arrays(files: &[NamedFile], graph: &Graph) -> Result<Vec<(String, Tensor)>, Fault> {
    let mut arrays = Vec::new();
    for file in files {
        arrays.extend(tensorscope_core::read_arrays(file.name(), &read_whole(file)?, graph)?);
    }
    Ok(arrays)
}

pub fn tables(files: &[NamedFile]) -> Result<Answer, Fault> {
    let read = |file| read_whole(file).map(|bytes| decode_text(&bytes));
    let texts = files.iter().map(read).collect::<Result<Vec<_>, _>>()?;
    Ok(Answer::Tables { are_recognized: texts.iter().all(|text| is_backend_table(text)), texts })
}

fn read_whole(file: &NamedFile) -> Result<Vec<u8>, Fault> {
    let source = source(file);
    if source.size() > MAX_ARRAY_FILE_BYTES {
        return Err(format!("{} is over the limit of 1 GiB for an input file", file.name()).into());
    }
    let mut bytes = vec![0; source.size() as usize];
    source.read_at(0, &mut bytes)?;
    Ok(bytes)
}
