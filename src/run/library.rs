//! Finding `libcolltrace.so`, and adding it to the job's preloads.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::{Context, ensure};

pub(crate) const PRELOAD: &str = "LD_PRELOAD";
pub(super) const SANITIZER_OPTIONS: &str = "ASAN_OPTIONS";
pub(crate) const FILE_NAME: &str = "libcolltrace.so";

/// The library, at a path that can be preloaded.
pub(crate) fn find() -> anyhow::Result<PathBuf> {
    let command = env::current_exe().context("cannot find this command's own file")?;
    let candidates =
        [command.with_file_name(FILE_NAME), command.with_file_name("../lib").join(FILE_NAME)];
    let library =
        candidates.iter().find_map(|path| path.canonicalize().ok()).with_context(|| {
            format!(
                "cannot find {}; `cargo build --release` puts it beside this command",
                candidates[0].display()
            )
        })?;
    ensure!(
        !library.as_os_str().as_bytes().iter().any(is_separator),
        "{} has a space or a colon in its path, which {PRELOAD} cannot hold; move it and this command elsewhere",
        library.display()
    );
    Ok(library)
}

fn is_separator(byte: &u8) -> bool {
    matches!(byte, b' ' | b':')
}

/// The value for `LD_PRELOAD`: the user's own list, with ours once at its end.
pub(super) fn preload_list() -> anyhow::Result<OsString> {
    let library = find()?;
    let mut list = env::var_os(PRELOAD).unwrap_or_default();
    if !list.as_bytes().split(is_separator).any(|entry| entry.ends_with(FILE_NAME.as_bytes())) {
        list.push(if list.is_empty() { "" } else { ":" });
        list.push(library);
    }
    Ok(list)
}

/// A program built with AddressSanitizer refuses to start behind any preload, unless it is told not to mind.
pub(super) fn sanitizer_options() -> OsString {
    let mut options = OsString::from("verify_asan_link_order=0:");
    options.push(env::var_os(SANITIZER_OPTIONS).unwrap_or_default());
    options
}
