//! Long lists of plain numbers, serialized as bytes, so that they leave a worker in one copy.

use bytemuck::Pod;
use serde::{Deserializer, Serializer};

pub fn serialize<T: Pod, S: Serializer>(items: &[T], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytemuck::cast_slice(items))
}

pub fn deserialize<'de, T: Pod, D: Deserializer<'de>>(source: D) -> Result<Vec<T>, D::Error> {
    let bytes: Vec<u8> = serde_bytes::deserialize(source)?;
    Ok(bytemuck::pod_collect_to_vec(&bytes))
}
