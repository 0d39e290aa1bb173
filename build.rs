//! Builds `libcolltrace.so` for the command to embed, since `cargo install` places only executables.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn main() {
    for source in ["ffi", "recorder", "trace", "Cargo.toml", "Cargo.lock"] {
        println!("cargo::rerun-if-changed={source}");
    }
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    let (out, target) = (PathBuf::from(variable("OUT_DIR")), variable("TARGET"));
    let embedded = out.join("libcolltrace.so");
    // A debug build stays in the checkout, where the library is beside it.
    if variable("PROFILE") != "release" {
        return fs::write(embedded, "").expect("the build folder can be written");
    }
    // The outer build holds the lock of its own folder.
    let status = Command::new(variable("CARGO"))
        .args(["build", "--release", "--locked", "--package", "colltrace-ffi"])
        .args(["--target", &target, "--target-dir"])
        .arg(&out)
        .status();
    assert!(status.is_ok_and(|status| status.success()), "cannot build libcolltrace.so");
    fs::copy(out.join(target).join("release/libcolltrace.so"), embedded)
        .expect("the library has been built");
}
