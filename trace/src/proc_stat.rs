//! The `stat` file that `/proc` has for each process and thread.

use std::path::Path;

/// One such file, split after the name.
pub struct ProcStat {
    /// The program's or thread's name.
    pub name: String,
    after_name: String,
}

impl ProcStat {
    /// Reads the file in a process's or thread's folder. `None` if that has ended.
    pub fn read(folder: &Path) -> Option<ProcStat> {
        let bytes = std::fs::read(folder.join("stat")).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        // The name may hold brackets and spaces itself.
        let (name, after_name) = text.split_once(" (")?.1.rsplit_once(") ")?;
        Some(ProcStat { name: name.into(), after_name: after_name.into() })
    }

    /// The state's letter, as `ps` shows it.
    pub fn state(&self) -> Option<char> {
        self.after_name.chars().next()
    }

    /// Whether a signal is ending the process, or will as soon as it runs.
    pub(crate) fn is_dying(&self) -> bool {
        // The fields are numbered as in proc(5), where the name is the second.
        let field = |number: usize| self.after_name.split(' ').nth(number - 3)?.parse::<u64>().ok();
        // The kernel turns any fatal signal into a pending SIGKILL.
        field(9).is_some_and(|flags| flags & libc::PF_SIGNALED as u64 != 0)
            || field(31).is_some_and(|pending| pending >> (libc::SIGKILL - 1) & 1 != 0)
    }
}
