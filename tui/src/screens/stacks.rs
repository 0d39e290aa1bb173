//! Where all ranks are in their code, with like ranks merged.

use std::sync::Arc;

use colltrace_analyzer::report::phrases::{self, counted};
use ratatui::text::{Line, Span};

use crate::Subject;
use crate::look::{self, BOLD, DIM, PLACE};
use crate::page::{Item, Lines, Page};

/// The Rank screen has the rest.
const FRAMES_SHOWN: usize = 8;
const STACKS_SHOWN: usize = 2;

pub(crate) fn page(subject: &Arc<Subject>, width: usize) -> Page {
    let count = subject.stack_groups.len();
    let title = format!("{} of like ranks, the gravest and rarest first.", counted(count, "set"));
    let subject = subject.clone();
    Page::lazy(vec![Line::styled(title, DIM)], count, move |at| {
        let group = &subject.stack_groups[at];
        let (_, role, style) = look::of_role(group.role);
        let who = [Span::styled(phrases::ranks(&group.ranks), BOLD), Span::styled(role, style)];
        let mut lines = look::flow(Vec::new(), Span::default(), who, "  ", width);
        let stacks = subject.analysis.stacks(group.ranks[0]);
        let more = |count: usize, shown: usize, noun: &str| {
            let text = format!("    and {}", counted(count.checked_sub(shown)?, noun));
            (count > shown).then(|| Line::styled(text, DIM))
        };
        let more_stacks = more(stacks.len(), STACKS_SHOWN, "more stack");
        for stack in stacks.into_iter().take(STACKS_SHOWN) {
            let more_frames = more(stack.frames.len(), FRAMES_SHOWN, "more frame");
            lines.extend(look::wrap(2, stack.title.into(), width));
            let frames = stack.frames.into_iter().take(FRAMES_SHOWN);
            lines.extend(frames.flat_map(|it| frame(4, it, width)).chain(more_frames));
        }
        Item::of(lines.into_iter().chain(more_stacks)).opening(group.ranks.first()).spaced()
    })
}

/// One line, however long the name of a C++ function.
pub(super) fn frame(indent: usize, text: String, width: usize) -> Lines {
    vec![look::fit([" ".repeat(indent).into(), Span::styled(text, PLACE)], width).into()]
}
