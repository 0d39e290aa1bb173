//! The settings, from the environment. A value that makes no sense costs a warning and is ignored.

use std::env;
use std::path::{Path, PathBuf};

use colltrace_trace::ring::Layout;
use colltrace_trace::{Settings, places};

use crate::warn;

const BUFFER_SIZE: &str = "COLLTRACE_BUFFER_SIZE";
const PIPE: &str = "COLLTRACE_PIPE";

const DEFAULT_BUFFER_SIZE: u64 = 16384;
const DEFAULT_TIMEOUT_SEC: f64 = 300.0;

/// The settings, or `None` if the user has turned recording off.
pub(crate) fn from_environment() -> Option<Settings> {
    let expected = format!("a whole number up to {}", Layout::MAX_CALLS);
    let buffer_size = read(BUFFER_SIZE, &expected, DEFAULT_BUFFER_SIZE, parse_buffer_size);
    if buffer_size == 0 {
        return None;
    }
    let timeout_sec = read(
        places::TIMEOUT_VARIABLE,
        "a number of seconds above 0",
        DEFAULT_TIMEOUT_SEC,
        Settings::parse_timeout,
    );
    let chosen = places::chosen_dump_folder();
    let dir_is_chosen = chosen.is_some();
    Some(Settings {
        dir: chosen.unwrap_or_else(places::default_dump_folder),
        dir_is_chosen,
        buffer_size,
        timeout_sec,
    })
}

/// The start of the pipe's path, if the user gave one.
pub(crate) fn pipe_stem() -> Option<PathBuf> {
    let stem = env::var_os(PIPE).filter(|stem| !stem.is_empty())?;
    // Joining keeps a trailing slash, which makes the stem a folder.
    Some(places::absolute(Path::new(".")).join(stem))
}

fn read<T: std::fmt::Display>(
    name: &str,
    expected: &str,
    default: T,
    parse: fn(&str) -> Option<T>,
) -> T {
    let value = env::var_os(name).unwrap_or_default();
    let text = value.to_string_lossy();
    if text.trim().is_empty() {
        return default;
    }
    parse(text.trim()).unwrap_or_else(|| {
        warn(format_args!("{name}={text:?} is not {expected}; using {default}"));
        default
    })
}

fn parse_buffer_size(text: &str) -> Option<u64> {
    let calls: i64 = text.parse().ok()?;
    (calls <= Layout::MAX_CALLS as i64).then_some(calls.max(0) as u64)
}
