//! What a check found, and how that is printed.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use colltrace_analyzer::report::printable;

/// Its text may come from anywhere, and is made safe when it is printed.
#[derive(Clone, PartialEq)]
pub(super) enum Answer {
    Yes(String),
    /// Worth knowing, and no fault.
    Note(String),
    No {
        fact: String,
        remedy: String,
    },
}

impl Answer {
    pub(super) fn note(fact: impl Into<String>) -> Answer {
        Answer::Note(fact.into())
    }

    pub(super) fn no(fact: impl Into<String>, remedy: impl Into<String>) -> Answer {
        Answer::No { fact: fact.into(), remedy: remedy.into() }
    }

    pub(super) fn is_no(&self) -> bool {
        matches!(self, Answer::No { .. })
    }
}

pub(super) fn render(sections: &[(&str, Vec<Answer>)]) -> String {
    const HEADING: Style = Style::new().bold();
    let mut out = String::new();
    for (heading, answers) in sections.iter().filter(|(_, answers)| !answers.is_empty()) {
        let _ = writeln!(out, "{HEADING}{heading}{HEADING:#}");
        for answer in answers {
            let (word, colour, fact) = match answer {
                Answer::Yes(fact) => ("yes", AnsiColor::Green, fact),
                Answer::Note(fact) => ("note", AnsiColor::Yellow, fact),
                Answer::No { fact, .. } => ("no", AnsiColor::Red, fact),
            };
            let style = colour.on_default().bold();
            let _ = writeln!(out, "  {style}{word:4}{style:#}  {}", printable(fact));
            if let Answer::No { remedy, .. } = answer {
                let _ = writeln!(out, "        {}", printable(remedy));
            }
        }
    }
    out
}
