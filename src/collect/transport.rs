//! The command that starts a shell on a host.
//!
//! The shell reads its script from standard input, so it matters not whether the command quotes its
//! arguments again, as `ssh` does.

use std::fmt;
use std::path::Path;
use std::process::Command;
use std::str::FromStr;

/// A name that no command takes for an option, and that stays text where `ssh` gives it to a shell.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Host(String);

impl FromStr for Host {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Host, Self::Err> {
        let name = name.trim();
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "._-:@/".contains(c);
        if name.contains('[') {
            Err("name each host; `scontrol show hostnames` spells out a Slurm list")
        } else if name.is_empty() || name.starts_with(['-', '/']) || !name.chars().all(is_plain) {
            Err("a host's name has letters, digits and . _ - : @ /, and starts with no - or /")
        } else {
            Ok(Host(name.into()))
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

#[derive(Clone)]
pub(super) struct Transport {
    pub(super) program: String,
    options: Vec<String>,
}

impl FromStr for Transport {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Transport, Self::Err> {
        let mut words = shlex::split(text).ok_or("a quote is not closed")?.into_iter();
        let program = words.next().ok_or("expected a command, such as ssh")?;
        Ok(Transport { program, options: words.collect() })
    }
}

impl Transport {
    pub(super) fn shell_on(&self, Host(host): &Host) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.options);
        match Path::new(&self.program).file_name().and_then(|name| name.to_str()) {
            // Many prompts for a password at once would be of no use.
            Some("ssh") => command.args(["-T", "-o", "BatchMode=yes", "--", host]),
            // The hung job still holds the node's processors.
            Some("srun") => command
                .args(["--overlap", "--nodes=1", "--ntasks=1"])
                .arg(format!("--nodelist={host}")),
            Some("kubectl") => {
                let has_verb = self.options.iter().any(|option| option == "exec");
                command.args((!has_verb).then_some("exec")).args(["--stdin", host, "--"])
            }
            _ => command.arg(host),
        };
        command.arg("sh");
        command
    }
}
