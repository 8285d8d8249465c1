//! Kernel names that fit in a table.

use super::ordered::Map;

/// Words among template arguments that say nothing about what a kernel does: keywords, numeric types and containers.
const NOISE: &str = "bool char const double false float int long operator short signed true unsigned void volatile \
                     Array BFloat16 Half __half __half2 __nv_bfloat16 __nv_bfloat162 array bfloat16_t complex \
                     float2 float4 half_t int2 int4 integral_constant nullptr pair tuple";

/// How many words are added to tell equal short names apart, before a number is.
const MAX_HINTS: usize = 2;

/// A word that is outside of any parameter list, and is no namespace.
struct Word<'a> {
    text: &'a str,
    /// How many lists of template arguments it is in.
    depth: usize,
    /// Whether it names a functor, or a function that holds a lambda.
    is_callable: bool,
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '$')
}

fn words(name: &str) -> Vec<Word<'_>> {
    let (mut words, mut depth, mut brackets, mut rest) = (Vec::new(), 0_usize, 0_usize, name);
    while let Some(first) = rest.chars().next() {
        let length = rest.find(|c| !is_in_word(c)).unwrap_or(rest.len());
        let (text, after) = rest.split_at(length.max(first.len_utf8()));
        match first {
            '(' | '{' | '[' => brackets += 1,
            ')' | '}' | ']' => brackets = brackets.saturating_sub(1),
            _ if brackets > 0 => {}
            '<' => depth += 1,
            '>' => depth = depth.saturating_sub(1),
            _ if length == 0 || first.is_numeric() || after.starts_with("::") => {}
            _ if NOISE.split(' ').any(|noise| noise == text) => {}
            _ => {
                let is_functor = text.contains("unctor") || text.ends_with("Op") || text.ends_with("Ops");
                words.push(Word { text, depth, is_callable: is_functor || after.starts_with('(') });
            }
        }
        rest = after;
    }
    words
}

/// The function's own name, without its return type, namespaces and parameters. Of its template arguments one word
/// is kept: the functor that it applies, or else the first type that is more than a number or a container.
///
/// A name that is not C++ stays as it is.
pub fn short_name(name: &str) -> String {
    let words = if name.contains(['(', '<', ':']) { words(name) } else { Vec::new() };
    let Some(own) = words.iter().rposition(|word| word.depth == 0) else { return name.into() };
    let arguments = &words[own + 1..];
    // A functor is often wrapped in others, so the innermost one of its argument says the most.
    let mut each = arguments.chunk_by(|_, next| next.depth > 1);
    let functor = each.find_map(|it| it.iter().rev().filter(|it| it.is_callable).max_by_key(|it| it.depth));
    match functor.or(arguments.first()) {
        Some(argument) => format!("{}<{}>", words[own].text, argument.text),
        None => words[own].text.into(),
    }
}

/// The short names of the kernels of one table, no two alike. Those that would be get the first words in which the
/// full names differ, as in `scale [float]` and `scale [double]`, and if that is not enough a number, as in `scale #2`.
pub fn short_names<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let names = Vec::from_iter(names);
    let mut short = Vec::from_iter(names.iter().map(|name| short_name(name)));
    let mut hints = vec![Vec::new(); names.len()];
    for _ in 0..MAX_HINTS {
        for group in alike(short.iter().zip(&hints)) {
            let mut rests = Vec::from_iter(group.iter().map(|&index| last_parts(names[index])));
            let columns = std::iter::repeat_with(|| Vec::from_iter(rests.iter_mut().map(Iterator::next)));
            let mut columns = columns.take_while(|column| column.iter().any(Option::is_some));
            let differing = columns.find(|column| column.iter().any(|word| *word != column[0]));
            for (&index, word) in group.iter().zip(differing.into_iter().flatten()) {
                hints[index].extend(word);
            }
        }
    }
    for (short, hints) in short.iter_mut().zip(hints).filter(|(_, hints)| !hints.is_empty()) {
        *short += &format!(" [{}]", hints.join(", "));
    }
    for group in alike(short.iter()) {
        (1..).zip(group).skip(1).for_each(|(number, index)| short[index] += &format!(" #{number}"));
    }
    short
}

/// Whether [`short_names`] may give `shown` for `name`, in some table.
pub fn may_be_shown_as(name: &str, shown: &str) -> bool {
    let Some(rest) = shown.strip_prefix(&short_name(name)) else { return false };
    let rest = rest.split_once(" #").map_or(rest, |(hints, _)| hints);
    let hints = rest.strip_prefix(" [").and_then(|rest| rest.strip_suffix(']'));
    let mut parts = last_parts(name);
    rest.is_empty() || hints.is_some_and(|hints| hints.split(", ").all(|hint| parts.any(|part| part == hint)))
}

/// The words of `name`, without the namespaces of all but the first, which is where the kernel's own are.
fn last_parts(name: &str) -> impl Iterator<Item = &str> {
    let (own, rest) = name.split_at(name.find('<').unwrap_or(0));
    let rest = rest.split(|c| !is_in_word(c) && c != ':').filter_map(|path| path.rsplit(':').next());
    own.split(|c| !is_in_word(c)).chain(rest).filter(|word| !word.is_empty())
}

/// The positions of each key that occurs more than once.
fn alike<Key: std::hash::Hash + Eq>(keys: impl Iterator<Item = Key>) -> Vec<Vec<usize>> {
    let mut groups = Map::<Key, Vec<usize>>::default();
    keys.enumerate().for_each(|(index, key)| groups.entry(key).or_default().push(index));
    groups.into_values().filter(|group| group.len() > 1).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn elementwise(functor: &str) -> String {
        let arguments = format!("at::native::{functor}, std::array<char*, 3ul>");
        format!("void at::native::vectorized_elementwise_kernel<4, {arguments} >(int, {arguments})")
    }

    #[test]
    fn the_functor_is_kept() {
        let lambda = "::{lambda()#2}::operator()() const::{lambda(float)#1}";
        for (functor, kept) in [
            ("CUDAFunctor_add<c10::BFloat16>", "CUDAFunctor_add"),
            ("BinaryFunctor<float, float, at::native::binary_internal::MulFunctor<float> >", "MulFunctor"),
            (&format!("GeluCUDAKernelImpl(at::TensorIteratorBase&, GeluType){lambda}"), "GeluCUDAKernelImpl"),
            (&format!("(anonymous namespace)::silu_kernel(at::TensorIteratorBase&){lambda}"), "silu_kernel"),
            (&format!("impl<at::copy_cuda(at::Iter&){lambda}>(at::Iter&)::{{lambda(int)#1}}"), "copy_cuda"),
            ("ReduceOp<float, at::native::MeanOps<float, float>, unsigned int, 4>", "MeanOps"),
            ("Metadata<2>, at::native::AdamFunctor<float, 4>, at::LoadOp", "AdamFunctor"),
        ] {
            assert_eq!(short_name(&elementwise(functor)), format!("vectorized_elementwise_kernel<{kept}>"));
        }
    }

    #[test]
    fn types_namespaces_and_parameters_go() {
        for (name, short) in [
            ("fill(int*)", "fill"),
            ("void (anonymous namespace)::scale<float, (int)4, true>(float*, Shape<3>)", "scale"),
            ("std::enable_if<!(1>2), void>::type internal::gemvx::kernel<int, __half>(Params)", "kernel"),
            (
                "void cutlass::Kernel2<cutlass_80_sgemm>(cutlass_80_sgemm::Params)",
                "Kernel2<cutlass_80_sgemm>",
            ),
            ("größe::maß(int) [clone .1]", "maß"),
        ] {
            assert_eq!(short_name(name), short);
        }
    }

    #[test]
    fn other_names_stay() {
        let nested = "<(".repeat(1 << 20);
        for name in
            ["triton_poi_fused_add_0", "loop_fusion.1", "copy host to device", "", ">>)(", "::", &nested]
        {
            assert_eq!(short_name(name), name);
        }
    }

    #[test]
    fn the_names_of_a_table_differ() {
        let names = [
            ("void scale<float, 2>(float*)", "scale [float, 2]"),
            ("void scale<float, 4>(float*)", "scale [float, 4]"),
            ("void scale<c10::Half, 4>(c10::Half*)", "scale [Half]"),
            ("void a::sum<int>()", "sum [a]"),
            ("void b::sum<int>()", "sum [b]"),
            ("fill(int*)", "fill"),
            ("fill(int*)", "fill #2"),
            ("copy(int*)", "copy"),
        ];
        assert_eq!(short_names(names.map(|it| it.0)), names.map(|it| it.1));
        for (name, shown) in names {
            let matching = names.iter().filter(|other| may_be_shown_as(other.0, shown));
            assert_eq!(matching.map(|other| other.0).collect::<Vec<_>>().first(), Some(&name));
        }
    }
}
