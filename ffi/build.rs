//! Link settings of `libcolltrace.so`.

fn main() {
    // Our threads and handlers outlive any `dlclose`.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    // The addresses of our own functions must not be taken over by another preload.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-Bsymbolic-functions");
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,start-stop-visibility=hidden");
    println!("cargo::rerun-if-changed=build.rs");
}
