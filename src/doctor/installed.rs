//! Finding the files on this host that may be collective libraries.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::families::Family;

/// Looks where the loader does, and in the installation behind each folder of `PATH`, which is how
/// a Python environment or an MPI module is chosen. Each file comes once, by its real path.
pub(super) fn find() -> BTreeSet<PathBuf> {
    let mut folders = folders_in("LD_LIBRARY_PATH");
    for prefix in folders_in("PATH").iter().filter_map(|programs| programs.parent()) {
        folders.extend(python_library_folders(prefix));
        folders.extend(["lib", "lib64"].map(|name| prefix.join(name)));
    }
    let files = folders.iter().flat_map(|folder| children(folder)).chain(in_loader_cache());
    files
        .filter(|file| Family::may_be_in(&name_of(file)))
        .filter_map(|file| file.canonicalize().ok())
        .collect()
}

/// The folders of a variable such as `PATH`.
pub(super) fn folders_in(variable: &str) -> Vec<PathBuf> {
    env::var_os(variable).map(|list| env::split_paths(&list).collect()).unwrap_or_default()
}

fn python_library_folders(prefix: &Path) -> impl Iterator<Item = PathBuf> {
    let versions = ["lib", "local/lib"].into_iter().flat_map(|lib| children(&prefix.join(lib)));
    versions
        .filter(|version| name_of(version).starts_with("python3"))
        .flat_map(|version| ["site-packages", "dist-packages"].map(|name| version.join(name)))
        .flat_map(|packages| children(&packages.join("nvidia")).chain([packages.join("torch")]))
        .map(|package| package.join("lib"))
}

/// `ldconfig` is seldom on a user's `PATH`.
fn in_loader_cache() -> Vec<PathBuf> {
    let listing = ["/sbin/ldconfig", "ldconfig"]
        .iter()
        .find_map(|program| Command::new(program).arg("-p").output().ok());
    String::from_utf8_lossy(&listing.map(|listing| listing.stdout).unwrap_or_default())
        .lines()
        .filter_map(|line| Some(line.split_once(" => ")?.1.into()))
        .collect()
}

fn children(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path())
}

fn name_of(path: &Path) -> std::borrow::Cow<'_, str> {
    path.file_name().unwrap_or_default().to_string_lossy()
}
