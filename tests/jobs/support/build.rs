//! Building what the tests run, once for each run of the tests.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn target() -> &'static Path {
    Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap()
}

fn release() -> &'static Path {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
        succeed(cargo_build().arg("--release"));
        target().join("release")
    });
    &BUILT
}

pub fn command() -> PathBuf {
    release().join("colltrace")
}

pub fn library() -> PathBuf {
    release().join("libcolltrace.so")
}

/// A build of the library that can be made to panic.
pub fn library_with_planted_panic() -> PathBuf {
    let folder = target().join("planted-panic");
    succeed(
        cargo_build()
            .args(["-p", "colltrace-ffi", "--features", "planted-panic", "--target-dir"])
            .arg(&folder),
    );
    folder.join("debug/libcolltrace.so")
}

pub fn python() -> PathBuf {
    repository().join(".venv/bin/python")
}

/// A path under the folder of NVIDIA's Python packages.
pub fn nvidia(path: &str) -> PathBuf {
    let versions =
        std::fs::read_dir(repository().join(".venv/lib")).expect("run scripts/test").flatten();
    versions
        .map(|version| version.path().join("site-packages/nvidia").join(path))
        .find(|path| path.exists())
        .expect("run scripts/test")
}

/// Compiles a program or library with debug information. `name` must tell apart all that differs.
pub fn compile(compiler: &str, name: &str, arguments: &[&str]) -> PathBuf {
    static BUILT: LazyLock<Mutex<HashSet<PathBuf>>> = LazyLock::new(Mutex::default);
    let output = Path::new(env!("CARGO_TARGET_TMPDIR")).join("programs").join(name);
    let mut built = BUILT.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    if !built.contains(&output) {
        std::fs::create_dir_all(output.parent().unwrap()).unwrap();
        let mut command = Command::new(compiler);
        succeed(
            command
                .current_dir(repository())
                .args(["-g", "-Wall", "-Wextra", "-pthread", "-o"])
                .arg(&output)
                .args(arguments),
        );
        built.insert(output.clone());
    }
    output
}

/// A program that is compiled against NVIDIA's own header, and linked to this `libnccl.so.2`.
pub fn with_nccl(source: &str, library: &Path, name: &str) -> PathBuf {
    let includes =
        ["nccl/include", "cu13/include"].map(|path| format!("-isystem{}", nvidia(path).display()));
    let run_path = format!("-Wl,-rpath,{}", library.parent().unwrap().display());
    compile(
        "cc",
        name,
        &[
            source,
            &includes[0],
            &includes[1],
            "-Itests/simulator",
            library.to_str().unwrap(),
            &run_path,
        ],
    )
}

pub fn on_simulator(source: &str) -> PathBuf {
    let files = std::fs::read_dir(repository().join("tests/simulator")).unwrap().flatten();
    let sources: Vec<String> = files
        .map(|file| file.path().display().to_string())
        .filter(|path| path.ends_with(".c"))
        .collect();
    let mut arguments = vec!["-O2", "-shared", "-fPIC", "-Wl,-soname,libnccl.so.2"];
    arguments.extend(sources.iter().map(String::as_str));
    let simulator = compile("cc", "simulator/libnccl.so.2", &arguments);
    with_nccl(source, &simulator, Path::new(source).file_stem().unwrap().to_str().unwrap())
}

/// The number of the line of `source` that has the comment `site: NAME`.
pub fn line_of(source: &str, site: &str) -> u64 {
    let text = std::fs::read_to_string(repository().join(source)).unwrap();
    text.lines().position(|line| line.contains(&format!("/* site: {site} */"))).expect(site) as u64
        + 1
}

fn cargo_build() -> Command {
    let mut command = Command::new(env!("CARGO"));
    command.current_dir(repository()).args(["build", "--locked", "--quiet"]);
    // Cargo describes the test's own package in these, and build scripts would take them for a change.
    for (name, _) in std::env::vars()
        .filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        command.env_remove(name);
    }
    command
}

fn succeed(command: &mut Command) {
    let output =
        command.output().unwrap_or_else(|error| panic!("{command:?}: {error}; run scripts/test"));
    assert!(output.status.success(), "{command:?}\n{}", String::from_utf8_lossy(&output.stderr));
}
