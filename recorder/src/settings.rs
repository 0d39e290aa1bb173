//! Reads the table of [`variables`] from the environment, always on a thread of the job: one of our
//! own would race with `setenv`. A value that makes no sense costs a warning and is ignored.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use colltrace_trace::ring::Layout;
use colltrace_trace::variables::{self, Variable, is_borrowed};
use colltrace_trace::{MarkerMode, Settings, places};

use crate::warn;

const SWITCH: &str = "1 or 0";
const SECONDS: &str = "a number of seconds above 0";
const WHOLE_NUMBER: &str = "a whole number above 0";

/// What a name gains, so that it is not the one that the framework's own recorder uses.
const BORROWED_MARK: &str = ".colltrace";

/// A setting's value, and whether a framework's variable gave it.
pub(crate) struct Given<T> {
    pub(crate) value: T,
    pub(crate) is_borrowed: bool,
}

impl<T> Given<T> {
    /// What the names of this setting's files must hold.
    pub(crate) fn mark(&self) -> &'static str {
        if self.is_borrowed { BORROWED_MARK } else { "" }
    }
}

/// The settings, or `None` if the user has turned recording off.
pub fn from_environment() -> Option<Settings> {
    use variables::*;
    let calls = format!("a whole number up to {}", Layout::MAX_CALLS);
    let buffer_size = read_guarded(&BUFFER_SIZE, &calls, parse_buffer_size, Some(0)).value;
    if buffer_size == 0 {
        return None;
    }
    let chosen = places::chosen_dump_folder();
    let dir_is_chosen = chosen.is_some();
    Some(Settings {
        dir: chosen.unwrap_or_else(places::default_dump_folder),
        dir_is_chosen,
        buffer_size,
        timeout_sec: read(&TIMEOUT, SECONDS, Settings::parse_timeout),
        dump_on_timeout: read_guarded(&DUMP_ON_TIMEOUT, SWITCH, parse_switch, Some(false)).value,
        polling_interval_ms: read(&POLLING_INTERVAL, WHOLE_NUMBER, parse_whole_number),
        use_store: read(&USE_STORE, SWITCH, parse_switch),
        device_markers: read(&DEVICE_MARKERS, "on, off or timing", parse_marker_mode),
        heartbeat_timeout_sec: read(&HEARTBEAT_TIMEOUT, SECONDS, Settings::parse_timeout),
        enable_monitoring: read_guarded(&ENABLE_MONITORING, SWITCH, parse_switch, Some(true)).value,
        dump_patience_ms: read(&DUMP_PATIENCE, WHOLE_NUMBER, parse_whole_number),
        python_stacks: read(&PYTHON_STACKS, SWITCH, parse_switch),
        native_stacks: read(&NATIVE_STACKS, SWITCH, parse_switch),
    })
}

/// The start of the pipe's path, if the user gave one.
pub fn pipe_stem() -> Option<PathBuf> {
    path(&variables::PIPE).map(|stem| stem.value)
}

/// The folder and the interval of the status file, if it is on.
pub(crate) fn status_file() -> Option<(Given<PathBuf>, Duration)> {
    let folder = folder_if_on(&variables::STATUS, SWITCH, parse_switch, &variables::STATUS_DIR)?;
    let seconds = read(&variables::STATUS_INTERVAL, SECONDS, Settings::parse_timeout);
    Some((folder, Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)))
}

/// The folder of the performance log, if it is on.
pub(crate) fn performance_log() -> Option<Given<PathBuf>> {
    let (switch, folder) = (variables::PERFORMANCE_LOG, variables::PERFORMANCE_LOG_DIR);
    folder_if_on(&switch, "enable:true or enable:false", parse_log_config, &folder)
}

/// The folder and the number of load-balancing samples, if they are on.
pub(crate) fn samples() -> Option<(Given<PathBuf>, u32)> {
    let folder = path(&variables::SAMPLES_DIR)?;
    Some((folder, read(&variables::SAMPLES_LIMIT, WHOLE_NUMBER, parse_whole_number)))
}

/// A path from the root, if it is set or has a default.
pub(crate) fn path(variable: &Variable) -> Option<Given<PathBuf>> {
    let default = (variable.name(), variable.default_value().into());
    let (name, path) = values(variable).chain([default]).find(|(_, path)| !path.is_empty())?;
    // Joining keeps a trailing slash, which makes a stem a folder.
    let value = places::absolute(Path::new(".")).join(path);
    Some(Given { value, is_borrowed: is_borrowed(name) })
}

fn folder_if_on(
    switch: &Variable,
    expected: &str,
    parse: fn(&str) -> Option<bool>,
    folder: &Variable,
) -> Option<Given<PathBuf>> {
    let switch = read_guarded(switch, expected, parse, None);
    let folder = path(folder).filter(|_| switch.value)?;
    Some(Given { is_borrowed: switch.is_borrowed || folder.is_borrowed, ..folder })
}

fn values(variable: &Variable) -> impl Iterator<Item = (&'static str, OsString)> {
    variable.names.iter().filter_map(|&name| Some((name, env::var_os(name)?)))
}

fn read<T: PartialEq>(variable: &Variable, expected: &str, parse: fn(&str) -> Option<T>) -> T {
    read_guarded(variable, expected, parse, None).value
}

/// `only_ours` is a value that turns us off or lets us kill, which no borrowed variable may do.
fn read_guarded<T: PartialEq>(
    variable: &Variable,
    expected: &str,
    parse: fn(&str) -> Option<T>,
    only_ours: Option<T>,
) -> Given<T> {
    let mut nonsense = None;
    for (name, text) in values(variable).chain([(variable.name(), variable.default_value().into())])
    {
        let text = text.to_string_lossy();
        match parse(text.trim()) {
            Some(value) if is_borrowed(name) && only_ours.as_ref() == Some(&value) => {}
            Some(value) => {
                nonsense.inspect(|nonsense| warn(format_args!("{nonsense}; using {text}")));
                return Given { value, is_borrowed: is_borrowed(name) };
            }
            None if text.trim().is_empty() => {}
            None => nonsense = nonsense.or(Some(format!("{name}={text:?} is not {expected}"))),
        }
    }
    unreachable!("a default is valid")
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

fn parse_whole_number(text: &str) -> Option<u32> {
    text.parse().ok().filter(|&number| number > 0)
}

/// A list of `key:value` with commas between, of which only `enable` concerns us.
fn parse_log_config(text: &str) -> Option<bool> {
    let mut pairs = text.split(',').filter_map(|pair| pair.split_once(':'));
    parse_switch(pairs.rfind(|(key, _)| key.trim().eq_ignore_ascii_case("enable"))?.1.trim())
}

/// A variable that is not ours, unless it is empty.
pub(crate) fn foreign(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}
