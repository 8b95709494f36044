//! Operators whose shapes are known, but which cannot run.

use super::prelude::*;

pub(super) const DEFINITIONS: Definitions = &[
    (Op::StringConcat, |b| {
        described(b, |b, x| Ok(vec![(DType::String, b.broadcast(&x.shape, &b.input(1)?.shape)?)]))
    }),
    (Op::RegexFullMatch, |b| described(b, |_, x| Ok(vec![(DType::Bool, x.shape.to_vec())]))),
    (Op::StringSplit, |b| {
        described(b, |b, x| {
            let pieces = inserted(&x.shape, x.rank(), b.fresh_size());
            Ok(vec![(DType::String, pieces), (DType::I64, x.shape.to_vec())])
        })
    }),
    (Op::StringNormalizer, |b| {
        described(b, |b, x| Ok(vec![(DType::String, with_last(x, b.fresh_size()))]))
    }),
    (Op::TfIdfVectorizer, |b| {
        described(b, |b, x| {
            let largest = b.attrs.ints("ngram_indexes").and_then(|indexes| indexes.iter().max());
            let largest = largest.ok_or(OpError::MissingAttribute("ngram_indexes"))?;
            Ok(vec![(DType::F32, with_last(x, Dim::from(*largest) + 1))])
        })
    }),
    (Op::ImageDecoder, |b| {
        described(b, |b, _| {
            let channels = if b.text_attr("pixel_format", "RGB") == "Grayscale" { 1 } else { 3 };
            Ok(vec![(DType::U8, vec![b.fresh_size(), b.fresh_size(), channels.into()])])
        })
    }),
    (Op::DequantizePacked, |b| {
        described(b, |b, _| {
            let shape = b.attrs.ints("shape").ok_or(OpError::MissingAttribute("shape"))?;
            let dtype = b.dtype_attr("output_dtype")?.unwrap_or(DType::F32);
            Ok(vec![(dtype, shape.iter().map(|&size| size.into()).collect())])
        })
    }),
];

type Types = Vec<(DType, Vec<Dim>)>;

fn described(b: &mut Lowering, types: fn(&mut Lowering, &Val) -> Result<Types>) -> Result<Outputs> {
    b.cannot_run(b.node.op.name())?;
    let types = types(b, &b.input(0)?)?;
    Ok(types.iter().map(|(dtype, shape)| b.declare(*dtype, shape)).collect())
}

fn with_last(x: &Val, size: Dim) -> Vec<Dim> {
    replaced(&x.shape, x.rank().saturating_sub(1), size)
}
