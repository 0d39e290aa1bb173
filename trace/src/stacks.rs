//! Stacks, as a tree: each frame names its caller, so stacks share their outer frames.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde::{Deserialize, Serialize};

/// One more than an index into [`Stacks::frames`]; 0 is none. A stack is known by its innermost frame.
pub type FrameId = u32;

/// An index into [`Stacks::names`].
pub type NameId = u32;

/// Of a deeper stack, this many inner frames are kept.
pub const MAX_DEPTH: usize = 256;

/// Where a frame stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Code {
    /// A line of 0 is unknown.
    Python { function: NameId, file: NameId, line: u32 },
    /// As in a [`Site`](crate::Site).
    Native { module: u32, offset: u64 },
}

/// One level of a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "Row", into = "Row")]
pub struct Frame {
    /// Always an earlier frame.
    pub caller: FrameId,
    /// Where it stands.
    pub code: Code,
}

/// A frame in a file: its caller, a Python function or nil, a file or module, and a line or offset.
type Row = (FrameId, Option<NameId>, u32, u64);

impl From<Frame> for Row {
    fn from(Frame { caller, code }: Frame) -> Row {
        match code {
            Code::Python { function, file, line } => (caller, Some(function), file, line.into()),
            Code::Native { module, offset } => (caller, None, module, offset),
        }
    }
}

impl From<Row> for Frame {
    fn from((caller, function, file, position): Row) -> Frame {
        let code = match function {
            Some(function) => Code::Python { function, file, line: position as u32 },
            None => Code::Native { module: file, offset: position },
        };
        Frame { caller, code }
    }
}

/// Any number of stacks.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stacks {
    /// The names of Python functions and files.
    pub names: Vec<String>,
    /// The frames.
    pub frames: Vec<Frame>,
}

impl Stacks {
    /// The frames of one stack, innermost first.
    pub fn walk(&self, innermost: FrameId) -> impl Iterator<Item = (FrameId, Code)> {
        let get = |id: FrameId| Some((id, *self.frames.get((id as usize).checked_sub(1)?)?));
        std::iter::successors(get(innermost), move |(_, frame)| get(frame.caller))
            .take(MAX_DEPTH)
            .map(|(id, frame)| (id, frame.code))
    }

    /// A name, which is empty if a damaged file lacks it.
    pub fn name(&self, id: NameId) -> &str {
        self.names.get(id as usize).map_or("", String::as_str)
    }
}

/// Builds [`Stacks`] that hold each name and frame once.
#[derive(Default)]
pub struct StacksBuilder<S = BuildHasherDefault<DefaultHasher>> {
    stacks: Stacks,
    names: HashMap<String, NameId, S>,
    frames: HashMap<Frame, FrameId, S>,
}

impl<S: BuildHasher> StacksBuilder<S> {
    /// Finds or adds a name.
    pub fn name(&mut self, name: &str) -> NameId {
        self.names.get(name).copied().unwrap_or_else(|| {
            let id = self.stacks.names.len() as NameId;
            self.stacks.names.push(name.into());
            self.names.insert(name.into(), id);
            id
        })
    }

    /// Finds or adds a frame.
    pub fn frame(&mut self, caller: FrameId, code: Code) -> FrameId {
        *self.frames.entry(Frame { caller, code }).or_insert_with_key(|&frame| {
            self.stacks.frames.push(frame);
            self.stacks.frames.len() as FrameId
        })
    }

    /// What has been built so far.
    pub fn stacks(&self) -> &Stacks {
        &self.stacks
    }
}
