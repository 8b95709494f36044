//! The module paths that PyTorch's exporter keeps in the metadata of each node.

pub const KEY: &[u8] = b"pkg.torch.onnx.name_scopes";
/// What the exporter writes for a node that belongs to no module.
const NO_MODULE: &str = "_empty_nn_module_stack_from_metadata_hook";

/// `model/layers.0` from `['', 'model', 'model.layers.0', 'add_3']`, whose last item is the node.
pub fn path(list: &str) -> String {
    let mut modules: Vec<&str> = list.split('\'').skip(1).step_by(2).collect();
    modules.pop();
    let mut outer = "";
    let own_names = modules.into_iter().filter_map(|module| {
        let inside = module.strip_prefix(std::mem::replace(&mut outer, module));
        let own = inside.and_then(|rest| rest.strip_prefix('.')).unwrap_or(module);
        (!own.is_empty() && own != NO_MODULE).then_some(own)
    });
    own_names.collect::<Vec<_>>().join("/")
}
