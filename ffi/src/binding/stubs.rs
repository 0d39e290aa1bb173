//! All the assembly, for both processors.
//!
//! Stable Rust cannot read a return address, so each way into a wrapper is a stub that passes it on.
//! No wrapped function takes a float, so the first two floating-point argument registers are free:
//! one carries the return address, and the other the real function if the stub knows it, else 0.
//! The job's own arguments, on the stack too, stay where they are. On aarch64 a third carries `x8`,
//! the address for a result that is returned in memory, which Rust cannot name either.

use std::arch::naked_asm;
use std::ffi::{c_char, c_void};

use super::dlsym::route;
use super::thunks::{BINDINGS, THUNKS};

/// The distance from one thunk to the next.
pub(super) const THUNK_BYTES: usize = 16;

/// The body of a naked function that goes on in `$wrapper`.
#[cfg(target_arch = "x86_64")]
macro_rules! pass_return_address {
    ($wrapper:path) => {
        std::arch::naked_asm!("movq xmm0, [rsp]", "pxor xmm1, xmm1", "jmp {}", sym $wrapper)
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! pass_return_address {
    ($wrapper:path) => {
        std::arch::naked_asm!("fmov d0, x30", "fmov d1, xzr", "fmov d2, x8", "b {}", sym $wrapper)
    };
}

macro_rules! export {
    ($name:ident, $wrapper:path) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            $crate::binding::stubs::pass_return_address!($wrapper)
        }
    };
}

pub(crate) use {export, pass_return_address};

/// A row of thunks. Number `n` jumps to the wrapper in `BINDINGS[n]`, with its real function.
#[unsafe(naked)]
pub(super) unsafe extern "C" fn thunks() {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".set .Lbinding, 0",
        ".rept {thunks}",
        "lea r11, [rip + {bindings} + .Lbinding]",
        // A jump with a 32-bit distance, spelled out so that every thunk has the same length.
        ".byte 0xe9",
        ".long 2f - . - 4",
        ".fill 4, 1, 0xcc",
        ".set .Lbinding, .Lbinding + 16",
        ".endr",
        "2:",
        "movq xmm0, [rsp]",
        "movq xmm1, [r11]",
        "jmp [r11 + 8]",
        thunks = const THUNKS,
        bindings = sym BINDINGS,
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".set .Lbinding, 0",
        ".rept {thunks}",
        "adrp x16, {bindings} + .Lbinding",
        "add x16, x16, :lo12:{bindings} + .Lbinding",
        "b 2f",
        "brk #0",
        ".set .Lbinding, .Lbinding + 16",
        ".endr",
        "2:",
        "fmov d0, x30",
        "ldr d1, [x16]",
        "fmov d2, x8",
        "ldr x17, [x16, #8]",
        "br x17",
        thunks = const THUNKS,
        bindings = sym BINDINGS,
    );
}

/// Asks [`route`] what to do, then returns its answer or jumps to the next `dlsym`.
///
/// It must jump, not call: the loader takes the scope of the lookup from the return address.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void {
    #[cfg(target_arch = "x86_64")]
    naked_asm!(
        ".cfi_startproc",
        "mov rdx, [rsp]",
        "sub rsp, 24",
        ".cfi_adjust_cfa_offset 24",
        "mov [rsp], rdi",
        "mov [rsp + 8], rsi",
        "call {route}",
        "mov rdi, [rsp]",
        "mov rsi, [rsp + 8]",
        "add rsp, 24",
        ".cfi_adjust_cfa_offset -24",
        "test rdx, rdx",
        "jz 2f",
        "jmp rdx",
        "2:",
        "ret",
        ".cfi_endproc",
        route = sym route,
    );
    #[cfg(target_arch = "aarch64")]
    naked_asm!(
        ".cfi_startproc",
        "mov x2, x30",
        "stp x29, x30, [sp, #-32]!",
        ".cfi_def_cfa_offset 32",
        ".cfi_offset x29, -32",
        ".cfi_offset x30, -24",
        "mov x29, sp",
        "stp x0, x1, [sp, #16]",
        "bl {route}",
        "mov x16, x1",
        "ldp x2, x1, [sp, #16]",
        "ldp x29, x30, [sp], #32",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "cbz x16, 2f",
        "mov x0, x2",
        "br x16",
        "2:",
        "ret",
        ".cfi_endproc",
        route = sym route,
    );
}
