use std::process::Stdio;

use crate::Folder;

#[test]
fn a_link_and_a_saved_report_reopen_and_take_new_sizes() {
    let folder = Folder::new();
    let saved = folder.text("analyze model.onnx --dim batch=4 --json");
    std::fs::write(folder.path("saved"), &saved).unwrap();
    let link = folder.text("link model.onnx --dim batch=4 --base https://example.com/a/");
    assert!(link.starts_with("https://example.com/a/#"));
    for source in ["saved", link.trim()] {
        let multiply_adds = |more: &str| {
            folder.json(&format!("analyze {source} --json{more}"))["cost"]["total_flops"]["multiply_adds"].clone()
        };
        assert_eq!([multiply_adds(""), multiply_adds(" --dim batch=10")], [24, 60]);
    }
}

#[test]
fn bad_input_ends_with_status_2_and_its_cause() {
    let folder = Folder::new();
    let model = std::fs::read(folder.path("model.onnx")).unwrap();
    std::fs::write(folder.path("cut.onnx"), &model[..model.len() / 2]).unwrap();
    std::fs::write(folder.path("empty.onnx"), "").unwrap();
    std::fs::write(folder.path("picture.onnx"), b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR").unwrap();
    for (line, cause) in [
        ("analyze cut.onnx", "truncated"),
        ("analyze empty.onnx", "empty"),
        ("analyze picture.onnx", "PNG"),
        ("analyze absent.onnx", "absent.onnx"),
        ("analyze .", "directory"),
        ("analyze model.onnx --dim bach=1", "did you mean 'batch'"),
        ("analyze model.onnx --backend ort-webgup", "did you mean 'ort-webgpu'"),
        ("analyze model.onnx --require-backend ort-webgup", "did you mean 'ort-webgpu'"),
        ("analyze model.onnx --shape x=1x5", "[batch, 2]"),
    ] {
        let message = folder.fault(line, 2);
        assert!(message.contains(cause), "{line}: {message}");
    }
}

#[test]
fn gates_end_with_status_1_and_their_reason() {
    let folder = Folder::new();
    folder.text("analyze model.onnx --require-backend ort-webgpu --max-memory 1MiB --max-flops 15");
    assert!(folder.fault("analyze model.onnx --max-flops 14", 1).contains("needs 15 FLOP"));
    assert!(
        folder
            .fault("analyze model.onnx --dim batch=1000000 --max-memory 1MiB", 1)
            .contains("--max-memory is 1.00 MiB")
    );
    std::fs::write(
        folder.path("sum.json"),
        r#"{"equation": "ab,bc->ac", "shapes": [[2, 3], [3, 4]]}"#,
    )
    .unwrap();
    assert!(
        folder
            .fault("analyze sum.json --require-backend ort-nnapi", 1)
            .contains("ort-nnapi refuses 1 Einsum node")
    );
}

#[test]
fn colour_needs_a_terminal_and_names_cannot_drive_it() {
    let folder = Folder::with_names("x", "\x1b[2Jy");
    assert!(!folder.text("analyze model.onnx").contains('\x1b'));
    let coloured = |line: &str, no_color: &str| {
        let output =
            folder.command(line).env("CLICOLOR_FORCE", "1").env("NO_COLOR", no_color).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    assert!(coloured("analyze model.onnx", "").contains("\x1b[1m"));
    assert!(!coloured("analyze model.onnx", "1").contains('\x1b'));
    let tensors = coloured("analyze model.onnx --table tensors", "");
    assert!(tensors.contains("[2Jy") && !tensors.contains("\x1b[2J"));
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let folder = Folder::new();
    let output =
        folder.command("analyze model.onnx --json").stdout(Stdio::from(writer)).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
}

#[test]
fn the_other_forms_print() {
    let folder = Folder::new();
    assert!(folder.text("analyze model.onnx").starts_with("model.onnx (ONNX, opset 17, 3 nodes"));
    assert!(folder.text("analyze model.onnx --markdown").contains("| "));
    assert_eq!(folder.text("analyze model.onnx --csv nodes").lines().count(), 4);
    assert!(folder.text("completions zsh").contains("--require-backend"));
}

#[cfg(unix)]
#[test]
fn a_model_is_read_from_a_pipe() {
    let folder = Folder::new();
    let (reader, mut writer) = std::io::pipe().unwrap();
    std::io::copy(&mut std::fs::File::open(folder.path("model.onnx")).unwrap(), &mut writer)
        .unwrap();
    drop(writer);
    let output = folder.command("analyze /dev/stdin --json").stdin(reader).output().unwrap();
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(report["cost"]["total_flops"]["multiply_adds"], 6);
}
