use tensorscope_formats::npy;
use tensorscope_graph::Tensor;

use crate::Folder;

fn outputs(folder: &Folder, model: &str, device: &str) -> Vec<(String, Tensor)> {
    let x = Tensor::from_slice(&[2, 2], &[1f32, 2.0, -3.0, 1.0]).unwrap();
    npy::write_npz(&[("x".to_owned(), x)], std::fs::File::create(folder.path("in.npz")).unwrap())
        .unwrap();
    let output =
        folder.run(&format!("run {model} --device {device} --inputs in.npz --outputs out.npz"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    npy::read_npz(&std::fs::read(folder.path("out.npz")).unwrap()).unwrap()
}

fn expected() -> Vec<(String, Tensor)> {
    vec![("y".to_owned(), Tensor::from_slice(&[2, 3], &[1f32, 2.0, 0.0, 0.0, 1.0, 2.0]).unwrap())]
}

#[test]
fn both_devices_give_the_right_values() {
    let folder = Folder::new();
    assert_eq!(outputs(&folder, "model.onnx", "cpu"), expected());
    assert_eq!(outputs(&folder, "model.onnx", "gpu"), expected());
}

#[test]
fn an_export_is_smaller_keeps_its_symbols_and_gives_the_same_values() {
    let folder = Folder::new();
    assert!(folder.text("optimize model.onnx -o small.onnx --verify").contains("3 → 2 nodes"));
    assert!(folder.text("optimize model.onnx -o same.onnx --passes none").contains("3 → 3 nodes"));
    assert_eq!(folder.json("analyze small.onnx --json")["dimensions"][0]["name"], "batch");
    assert_eq!(outputs(&folder, "small.onnx", "cpu"), expected());
    let comparison = folder.json("diff model.onnx small.onnx --json");
    assert_eq!(
        (&comparison["nodes"][0]["kind"], &comparison["nodes"][0]["op"]),
        (&"removed".into(), &"Identity".into())
    );
}

#[test]
fn a_failed_export_leaves_nothing_and_never_replaces_its_input() {
    let folder = Folder::new();
    let original = std::fs::read(folder.path("model.onnx")).unwrap();
    assert!(
        folder
            .fault("optimize model.onnx -o ./model.onnx", 2)
            .contains("is an input of this command")
    );
    assert_eq!(std::fs::read(folder.path("model.onnx")).unwrap(), original);

    let example = (tensorscope_formats::examples::ALL[0].build)();
    let model = tensorscope_core::Model::from_graph("example", example);
    let link = tensorscope_core::link_url("", &model, &Default::default()).unwrap();
    assert!(folder.fault(&format!("optimize {link} -o out.onnx"), 2).contains("no weights"));
    assert_eq!(std::fs::read_dir(folder.path("")).unwrap().count(), 1);
}

#[test]
fn a_run_never_replaces_its_inputs() {
    let folder = Folder::new();
    outputs(&folder, "model.onnx", "cpu");
    let original = std::fs::read(folder.path("in.npz")).unwrap();
    let message = folder.fault("run model.onnx --inputs in.npz --outputs ./in.npz", 2);
    assert!(message.contains("is an input of this command"), "{message}");
    assert_eq!(std::fs::read(folder.path("in.npz")).unwrap(), original);
}

#[cfg(unix)]
#[test]
fn an_output_is_written_through_a_symbolic_link_and_into_a_pipe() {
    let folder = Folder::new();
    std::fs::write(folder.path("real.onnx"), "old").unwrap();
    std::os::unix::fs::symlink("real.onnx", folder.path("link.onnx")).unwrap();
    folder.text("optimize model.onnx -o link.onnx");
    assert!(folder.path("link.onnx").is_symlink());
    assert_eq!(outputs(&folder, "real.onnx", "cpu"), expected());

    std::os::unix::fs::symlink("/dev/stdout", folder.path("pipe")).unwrap();
    let piped = folder.run("run model.onnx --inputs in.npz --outputs pipe").stdout;
    assert_eq!(npy::read_npz(&piped).unwrap(), expected());
}
