//! The settings, from the environment. A value that makes no sense costs a warning and is ignored.

use std::env;
use std::path::{Path, PathBuf};

use colltrace_trace::ring::Layout;
use colltrace_trace::{MarkerMode, Settings, places};

use crate::warn;

const BUFFER_SIZE: &str = "COLLTRACE_BUFFER_SIZE";
const PIPE: &str = "COLLTRACE_PIPE";
const DEVICE_MARKERS: &str = "COLLTRACE_DEVICE_MARKERS";
const HEARTBEAT_TIMEOUT: &str = "COLLTRACE_HEARTBEAT_TIMEOUT_SEC";
const ENABLE_MONITORING: &str = "COLLTRACE_ENABLE_MONITORING";

const SECONDS: &str = "a number of seconds above 0";

/// The settings, or `None` if the user has turned recording off.
pub fn from_environment() -> Option<Settings> {
    let expected = format!("a whole number up to {}", Layout::MAX_CALLS);
    let buffer_size = read(BUFFER_SIZE, &expected, "16384", parse_buffer_size);
    if buffer_size == 0 {
        return None;
    }
    let timeout_sec = read(places::TIMEOUT_VARIABLE, SECONDS, "300", Settings::parse_timeout);
    let chosen = places::chosen_dump_folder();
    let dir_is_chosen = chosen.is_some();
    Some(Settings {
        dir: chosen.unwrap_or_else(places::default_dump_folder),
        dir_is_chosen,
        buffer_size,
        timeout_sec,
        device_markers: read(DEVICE_MARKERS, "on, off or timing", "on", parse_marker_mode),
        heartbeat_timeout_sec: read(HEARTBEAT_TIMEOUT, SECONDS, "480", Settings::parse_timeout),
        enable_monitoring: read(ENABLE_MONITORING, "1 or 0", "0", parse_switch),
        python_stacks: read("COLLTRACE_PYTHON_STACKS", "1 or 0", "1", parse_switch),
        native_stacks: read("COLLTRACE_TRACE_CPP_STACK", "1 or 0", "0", parse_switch),
    })
}

/// The start of the pipe's path, if the user gave one.
pub fn pipe_stem() -> Option<PathBuf> {
    let stem = env::var_os(PIPE).filter(|stem| !stem.is_empty())?;
    // Joining keeps a trailing slash, which makes the stem a folder.
    Some(places::absolute(Path::new(".")).join(stem))
}

fn read<T>(name: &str, expected: &str, default: &str, parse: fn(&str) -> Option<T>) -> T {
    let value = env::var_os(name).unwrap_or_default();
    let text = value.to_string_lossy();
    let given = Some(text.trim()).filter(|text| !text.is_empty());
    given.and_then(parse).unwrap_or_else(|| {
        if given.is_some() {
            warn(format_args!("{name}={text:?} is not {expected}; using {default}"));
        }
        parse(default).expect("a default is valid")
    })
}

fn parse_switch(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "1" | "on" | "true" | "t" | "yes" | "y" => Some(true),
        "0" | "off" | "false" | "f" | "no" | "n" => Some(false),
        _ => None,
    }
}

fn parse_marker_mode(text: &str) -> Option<MarkerMode> {
    match parse_switch(text) {
        Some(is_on) => Some(if is_on { MarkerMode::On } else { MarkerMode::Off }),
        None => text.eq_ignore_ascii_case("timing").then_some(MarkerMode::Timing),
    }
}

fn parse_buffer_size(text: &str) -> Option<u64> {
    let calls: i64 = text.parse().ok()?;
    (calls <= Layout::MAX_CALLS as i64).then_some(calls.max(0) as u64)
}
