//! The calling thread's own stack, which is read at every traced call.
//!
//! No GIL is needed: only a thread itself pops its frames, and each frame keeps its code alive.

#![allow(unsafe_code)]

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use colltrace_trace::hash::mix;

use super::frames::{MAX_FRAMES, RawFrame};
use super::layout::{HASH, OBJECT_TYPE};
use super::memory::{Direct, Fields, InPlace, Memory};
use super::{Interpreter, PythonFrame};

/// What an object holds until its hash has been asked for.
const NO_HASH: usize = usize::MAX;

/// A stack that stays as it is, since its thread is inside our code. It cannot leave that thread.
pub(crate) struct OwnStack<'a> {
    interpreter: &'a Interpreter,
    innermost: *const (),
}

impl Interpreter {
    /// `None` if the thread has no Python frames.
    #[inline(always)]
    pub(crate) fn own_stack(&self) -> Option<OwnStack<'_>> {
        // An ending interpreter frees the states of daemon threads under them, but never their frames.
        // It raises its flag first, so a pointer is good if the flag is still down after it was read.
        let checked = |pointer: usize| (pointer != 0 && !self.is_ending()).then_some(pointer);
        // SAFETY: each address is a field of a structure that was alive a moment ago. Should the
        // interpreter have freed it since, it is small and so still mapped, and `checked` drops the value.
        let load = |address: usize| unsafe { (*(address as *const AtomicUsize)).load(Acquire) };
        // SAFETY: it only reads a thread-specific value, and may be called at any time.
        let state = checked(unsafe { (self.this_thread)() })?;
        let mut frame = checked(load(state + self.layout.thread_frame))?;
        if let Some(offset) = self.layout.cframe_frame {
            frame = checked(load(frame + offset))?;
        }
        Some(OwnStack { interpreter: self, innermost: frame as *const () })
    }
}

impl OwnStack<'_> {
    /// Stands for the stack until some code is freed. It reads only the frames, which lie together.
    #[inline(always)]
    pub(crate) fn passing_fingerprint(&self) -> Option<u64> {
        let (layout, memory) = (&self.interpreter.layout, self.memory());
        let mut state = self.interpreter.freed_code()?;
        // In 3.10 another field follows the position, which is only 32 bits. They tell enough.
        let place = |frame: &InPlace| {
            frame.word(layout.frame_code) as u64
                ^ u64::from(frame.int(layout.frame_position).cast_unsigned()) << 32
        };
        let mut address = self.innermost as usize;
        for _ in 0..MAX_FRAMES {
            let Some(frame) = memory.fields(address, layout.frame_size()) else { break };
            state = mix(state, place(&frame));
            address = frame.word(layout.frame_caller);
        }
        Some(state)
    }

    /// Stands for all that decides the stack's names and lines. No address goes into it, since a freed
    /// code object's address soon belongs to another.
    pub(crate) fn fingerprint(&self) -> u64 {
        let mut state = 0;
        self.walk(|frame| state = mix(state, self.identity(frame)));
        state
    }

    #[inline(always)]
    fn identity(&self, frame: RawFrame) -> u64 {
        let position = u64::from(frame.first_line as u32) << 32 | u64::from(frame.instruction);
        self.hash(frame.name)
            ^ self.hash(frame.file).rotate_left(21)
            ^ self.hash(frame.lines).rotate_left(42)
            ^ position
    }

    /// Innermost first.
    pub(crate) fn frames(&self) -> Vec<PythonFrame> {
        let mut frames = Vec::new();
        self.walk(|frame| frames.push(self.interpreter.describe(&self.memory(), frame)));
        frames
    }

    fn walk(&self, visit: impl FnMut(RawFrame)) {
        self.interpreter.walk(&self.memory(), self.innermost as usize, visit);
    }

    #[inline(always)]
    fn memory(&self) -> Direct {
        // SAFETY: it is used only on this thread's frames, and on objects that they keep alive.
        unsafe { Direct::new() }
    }

    /// The hash of its content that a `str` or `bytes` keeps.
    #[inline(always)]
    fn hash(&self, object: usize) -> u64 {
        // SAFETY: the object is part of the code of one of this thread's frames.
        match unsafe { (*((object + HASH) as *const AtomicUsize)).load(Relaxed) } {
            NO_HASH => self.first_hash(object),
            hash => hash as u64,
        }
    }

    #[cold]
    fn first_hash(&self, object: usize) -> u64 {
        let Interpreter { text_type, bytes_type, hash, .. } = *self.interpreter;
        // SAFETY: the object is alive. Hashing one of exactly these types runs no Python code and
        // allocates nothing; it stores the result, as any other thread would store the same.
        unsafe {
            let is_plain = [text_type, bytes_type].contains(&*((object + OBJECT_TYPE) as *const _));
            if is_plain { hash(object) as u64 } else { object as u64 }
        }
    }
}
