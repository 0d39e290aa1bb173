//! Asking `colltrace analyze`, as a script would.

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

    /// A list of ranks in the first finding.
    pub fn ranks(&self, role: &str) -> Vec<u32> {
        serde_json::from_value(self.0["findings"][0][role].clone()).unwrap()
    }

    #[track_caller]
    pub fn assert_is(&self, verdict: &str, culprits: &[u32]) -> &Analysis {
        assert_eq!((self.verdict(), &self.culprits()[..]), (verdict, culprits), "{self}");
        self
    }

    #[track_caller]
    pub fn assert_field(&self, field: &str) -> &Analysis {
        assert_eq!(self.0["findings"][0]["field"], field, "{self}");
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
