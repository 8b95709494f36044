//! The library, used as a program would use it.

use tensorscope::{Array, Device, Model, Settings};

use crate::Folder;

fn outputs(model: &Model, device: Device) -> Vec<(String, Array)> {
    let x = Array::from_f32(&[2, 2], &[1.0, 2.0, -3.0, 1.0]).unwrap();
    model.run(&[("x", x)], device).unwrap()
}

fn expected() -> Vec<(String, Array)> {
    vec![("y".to_owned(), Array::from_f32(&[2, 3], &[1.0, 2.0, 0.0, 0.0, 1.0, 2.0]).unwrap())]
}

#[test]
fn a_model_runs_on_both_devices() {
    let folder = Folder::new();
    let model = Model::load(folder.path("model.onnx")).unwrap();
    assert_eq!(outputs(&model, Device::Cpu), expected());
    assert_eq!(outputs(&model, Device::Gpu), expected());
}

#[test]
fn the_library_and_the_command_export_the_same_file() {
    let folder = Folder::new();
    let model = Model::load(folder.path("model.onnx")).unwrap();
    let settings = Settings::default();
    let optimized = model.optimize(&settings).unwrap();
    assert_eq!(optimized.stats().optimized_ops, 2);
    assert!(optimized.warnings().is_empty());
    assert!(model.verify(&settings).unwrap().matches);

    let path = folder.path("library.onnx");
    assert_eq!(model.export(&path, &settings).unwrap(), std::slice::from_ref(&path));
    folder.text("optimize model.onnx -o command.onnx");
    let bytes = optimized.to_bytes().unwrap();
    assert_eq!(std::fs::read(&path).unwrap(), bytes);
    assert_eq!(std::fs::read(folder.path("command.onnx")).unwrap(), bytes);
    assert_eq!(outputs(&Model::load(path).unwrap(), Device::Cpu), expected());
}

#[test]
fn an_export_never_replaces_the_model() {
    let folder = Folder::new();
    let path = folder.path("model.onnx");
    let original = std::fs::read(&path).unwrap();
    let error = Model::load(&path).unwrap().export(&path, &Settings::default()).unwrap_err();
    assert!(error.to_string().contains("choose another name"), "{error}");
    assert_eq!(std::fs::read(&path).unwrap(), original);
}

#[test]
fn a_wrong_array_is_explained() {
    let folder = Folder::new();
    let model = Model::load(folder.path("model.onnx")).unwrap();
    let short = Array::from_f32(&[2, 2], &[1.0]).unwrap_err();
    assert!(short.to_string().contains("takes 16 bytes, but 4 were given"), "{short}");
    let unknown = Array::from_bytes("float", &[], &[0; 4]).unwrap_err();
    assert!(unknown.to_string().contains("no element type named 'float'"), "{unknown}");

    let x = Array::from_bytes("float32", &[1, 2], &[0; 8]).unwrap();
    let misnamed = model.run(&[("input", x)], Device::Cpu).unwrap_err();
    assert!(misnamed.to_string().contains("no array named 'x'"), "{misnamed}");
    let integers = Array::from_i64(&[1, 2], &[0, 0]).unwrap();
    let mistyped = model.run(&[("x", integers)], Device::Cpu).unwrap_err();
    assert!(mistyped.to_string().contains("int64"), "{mistyped}");
}

#[test]
fn threads_share_a_model_and_each_gets_its_own_sizes() {
    let folder = Folder::new();
    let model = &Model::load(folder.path("model.onnx")).unwrap();
    std::thread::scope(|scope| {
        for batch in 1..=4 {
            scope.spawn(move || {
                let mut settings = Settings::default();
                settings.dims.insert("batch".to_owned(), batch);
                let report = model.analyze(&settings).unwrap();
                assert_eq!(report.optimized_cost.total_flops.multiply_adds, batch * 6);
            });
        }
    });
}
