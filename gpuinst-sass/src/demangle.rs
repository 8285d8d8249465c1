//! C++ names as people read them.

use std::fmt;

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

/// Templates in CUTLASS and PyTorch nest deeper than the demangler allows by default.
const DEPTH: u32 = 512;

/// Each few characters of a mangled name can double the length of what it stands for.
const LONGEST: usize = 1 << 20;

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        (self.0.len() + text.len() <= LONGEST).then(|| self.0.push_str(text)).ok_or(fmt::Error)
    }
}

/// The demangled form of `name`, or `name` itself if it is not a mangled C++ name or stands for over 1 MiB.
pub fn demangle(name: &str) -> String {
    let demangled = || {
        let symbol = Symbol::new_with_options(name, &ParseOptions::default().recursion_limit(DEPTH)).ok()?;
        let mut text = Bounded(String::new());
        symbol.structured_demangle(&mut text, &DemangleOptions::new().recursion_limit(DEPTH)).ok()?;
        Some(text.0)
    };
    // A plain name such as `f` is also the mangled form of a type.
    name.starts_with("_Z").then(demangled).flatten().unwrap_or_else(|| name.into())
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn only_mangled_names_change() {
        assert_eq!(demangle("_Z5saxpyPKfS0_Pfi"), "saxpy(float const*, float const*, float*, int)");
        assert_eq!(demangle("f"), "f");
        assert_eq!(demangle("_Zbroken"), "_Zbroken");
    }

    #[test]
    fn a_name_that_doubles_again_and_again_stays_mangled() {
        let doubling = |times: u32| {
            let pair = |n| format!("S0_IS{0}_S{0}_E", char::from_digit(n, 36).unwrap().to_ascii_uppercase());
            format!("_Z1fI1AIiiE{}Evv", String::from_iter((1..=times).map(pair)))
        };
        assert_eq!(demangle(&doubling(1)), "void f<A<int, int>, A<A<int, int>, A<int, int> > >()");
        assert_eq!(demangle(&doubling(35)), doubling(35));
    }
}
