//! Asking `colltrace analyze`, as a script would.

use std::collections::BTreeSet;
use std::ffi::OsString;

use serde_json::Value;

use super::{Sandbox, wait_for};

pub struct Analysis(pub Value);

impl Sandbox {
    /// Also checks that the exit status fits the verdict.
    pub fn try_analyze(&self) -> Option<Analysis> {
        let ended = self.run(&mut self.colltrace(&["analyze", "--json"]));
        if ended.status.code() == Some(2) {
            return None;
        }
        let analysis =
            Analysis(serde_json::from_str(&ended.stdout).unwrap_or_else(|_| panic!("{ended:?}")));
        let status = match analysis.verdict() {
            "healthy" => 0,
            "inconclusive" => 3,
            _ => 1,
        };
        assert_eq!(ended.status.code(), Some(status), "{analysis}");
        Some(analysis)
    }

    #[track_caller]
    pub fn analyze(&self) -> Analysis {
        self.try_analyze().expect("something to analyze")
    }

    /// Analyzes a log alone, from standard input.
    #[track_caller]
    pub fn analyze_log(&self, log: &str) -> Analysis {
        std::fs::write(self.path("piped"), log).unwrap();
        let mut shell = self.bare("sh");
        let ended = self.run(
            shell.args(["-c", r#"cat piped | "$0" analyze --json -"#]).arg(super::build::command()),
        );
        Analysis(serde_json::from_str(&ended.stdout).unwrap_or_else(|_| panic!("{ended:?}")))
    }

    /// The report that people read.
    pub fn analyze_as_text(&self) -> String {
        self.run(&mut self.colltrace(&["analyze", "--text"])).stdout
    }

    /// Runs a job to its end, or until `run` finds it hung, and checks that `run` printed a finding.
    pub fn diagnose(&self, job: &[OsString]) -> Analysis {
        let ended = self.run(&mut self.watched(job));
        self.assert_no_ring_or_pipe_is_left();
        let analysis = self.analyze();
        if analysis.verdict() != "healthy"
            && (!ended.status.success() || analysis.verdict() == "mismatch")
        {
            let summary = analysis.summary();
            assert!(
                ended.stderr.contains(summary),
                "run did not print {summary:?}: {}",
                ended.stderr
            );
        }
        analysis
    }

    /// Analyzes a running job until its verdict is `verdict`.
    #[track_caller]
    pub fn wait_for_verdict(&self, verdict: &str) -> Analysis {
        wait_for(verdict, || self.try_analyze().filter(|analysis| analysis.verdict() == verdict))
    }
}

impl Analysis {
    pub fn verdict(&self) -> &str {
        self.0["verdict"].as_str().unwrap()
    }

    pub fn culprits(&self) -> Vec<u32> {
        serde_json::from_value(self.0["culprits"].clone()).unwrap()
    }

    /// The headline of the first finding.
    #[track_caller]
    pub fn summary(&self) -> &str {
        self.0["findings"][0]["summary"].as_str().unwrap_or_else(|| panic!("{self}"))
    }

    /// The ranks that any finding suspects.
    pub fn suspects(&self) -> Vec<u32> {
        let of = |finding: &Value| serde_json::from_value::<Vec<u32>>(finding["suspects"].clone());
        self.0["findings"].as_array().unwrap().iter().flat_map(|it| of(it).unwrap()).collect()
    }

    /// A list of ranks in the first finding.
    pub fn ranks(&self, role: &str) -> Vec<u32> {
        serde_json::from_value(self.0["findings"][0][role].clone()).unwrap()
    }

    /// The tests' ranks share a few cores, so one may truly be slow beside the fault that was planted.
    #[track_caller]
    pub fn assert_is(&self, verdict: &str, culprits: &[u32]) -> &Analysis {
        let findings = self.0["findings"].as_array().unwrap().iter();
        let mut meant =
            findings.filter(|it| verdict == "straggler" || it["verdict"] != "straggler");
        let of = |it: &Value| serde_json::from_value::<Vec<u32>>(it["culprits"].clone()).unwrap();
        let blamed = Vec::from_iter(BTreeSet::from_iter(meant.clone().flat_map(of)));
        // A straggler heads the report before an inconclusive finding.
        let next = meant.next().and_then(|it| it["verdict"].as_str());
        let found = next.filter(|&it| (self.verdict(), it) == ("straggler", "inconclusive"));
        assert_eq!((found.unwrap_or(self.verdict()), &blamed[..]), (verdict, culprits), "{self}");
        self
    }

    #[track_caller]
    pub fn assert_field(&self, field: impl Into<Value>) -> &Analysis {
        assert_eq!(self.0["findings"][0]["field"], field.into(), "{self}");
        self
    }

    #[track_caller]
    pub fn assert_says(&self, words: &str) -> &Analysis {
        assert!(self.summary().contains(words), "{self}");
        self
    }

    /// Checks that the first finding shows a call of `rank` at the marked line of `source`.
    #[track_caller]
    pub fn assert_shows(&self, rank: u32, source: &str, site: &str) -> &Analysis {
        let line = super::build::line_of(source, site);
        let is_it = |call: &Value| {
            let is_in_source =
                call["site"]["file"].as_str().is_some_and(|file| file.ends_with(source));
            call["ranks"].as_array().unwrap().contains(&rank.into())
                && is_in_source
                && call["site"]["line"] == line
        };
        assert!(
            self.0["findings"][0]["calls"].as_array().unwrap().iter().any(is_it),
            "no call of {rank} at {line}: {self}"
        );
        self
    }
}

impl std::fmt::Display for Analysis {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(out)
    }
}
