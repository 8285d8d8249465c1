//! The little that we read of PTX: which architecture it is for, and the names of its kernels.

/// Its words, without comments and strings.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    let is_part = |c: char| c.is_ascii_alphanumeric() || "_.$%".contains(c);
    std::iter::from_fn(move || {
        loop {
            rest = &rest[rest.find(|c| is_part(c) || c == '/' || c == '"')?..];
            let mut skipped = [("//", "\n"), ("/*", "*/"), ("\"", "\""), ("/", "")].into_iter();
            match skipped.find_map(|(start, end)| Some((rest.strip_prefix(start)?, end))) {
                Some((inside, end)) => rest = inside.split_once(end)?.1,
                None => {
                    let word;
                    (word, rest) = rest.split_at(rest.find(|c| !is_part(c)).unwrap_or(rest.len()));
                    return Some(word);
                }
            }
        }
    })
}

/// Up to the zero that ends it in memory. Comments may hold any other bytes.
fn text(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default())
}

/// The number in `.target sm_90`, or `None` if `bytes` are not PTX.
pub fn architecture(bytes: &[u8]) -> Option<u32> {
    let text = text(bytes);
    let mut words = words(&text);
    words.next().filter(|&first| first == ".version")?;
    let target = words.take(8).find_map(|word| word.strip_prefix("sm_").or(word.strip_prefix("compute_")))?;
    target.trim_end_matches(['a', 'f']).parse().ok()
}

/// The mangled names of the kernels that it defines.
pub fn kernel_names(bytes: &[u8]) -> Vec<String> {
    let text = text(bytes);
    let (mut names, mut seen, mut before) = (Vec::new(), rustc_hash::FxHashSet::default(), ["", ""]);
    for word in words(&text) {
        if before[1] == ".entry" && before[0] != ".extern" && seen.insert(word) {
            names.push(word.into());
        }
        before = [before[1], word];
    }
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_strings_and_declarations_name_no_kernel() {
        let ptx = b"// .target sm_50 \xff\n/* .entry a( */ .version 8.0\n.target sm_90a, debug\n\
            .file 1 \"//x .entry b\"\n.extern .entry c();\n.entry d();\n.visible .entry\n$e_1(.param .u32 n){}\
            .entry d(){ mov.u32 %r, 4/2; }\0.entry f(){}";
        assert_eq!(architecture(ptx), Some(90));
        assert_eq!(kernel_names(ptx), ["d", "$e_1"]);
        for other in ["", "int main() {}", ".version 8.0", "x .version 8.0 .target sm_90", "/* .version"] {
            assert_eq!(architecture(other.as_bytes()), None, "{other}");
        }
    }
}
