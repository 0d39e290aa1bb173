//! Link settings of `libcolltrace.so`.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};

const CODE_ORDER: &str = "code_order.ld";

fn main() {
    // Our threads and handlers outlive any `dlclose`.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    // A preloaded copy then serves a program that links another, and no call is recorded by both.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libcolltrace.so");
    // The addresses of our own functions must not be taken over by another preload.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-Bsymbolic");

    let order = format!("-T{}", folder("CARGO_MANIFEST_DIR").join(CODE_ORDER).display());
    if linker_takes(&order) {
        println!("cargo::rustc-link-arg-cdylib={order}");
    } else {
        println!("cargo::warning=this linker cannot order our code, which then takes more memory");
    }
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed={CODE_ORDER}");
}

/// Links an empty library as cargo would. Neither gold nor mold can add to its own script.
fn linker_takes(argument: &str) -> bool {
    let flags = variable("CARGO_ENCODED_RUSTFLAGS");
    Command::new(variable("RUSTC"))
        .args(["-", "--crate-type=cdylib", "--target", &variable("TARGET"), "-o"])
        .arg(folder("OUT_DIR").join("empty.so"))
        .arg(format!("-Clink-arg={argument}"))
        .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
        .args(flags.split_terminator('\x1f'))
        .stdin(Stdio::null())
        .status()
        .is_ok_and(|status| status.success())
}

fn variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

fn folder(name: &str) -> PathBuf {
    variable(name).into()
}
