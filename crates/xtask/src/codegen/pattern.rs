//! Translates the models' Java patterns for the `regex` crate, which matches in linear time.

use anyhow::{Result, ensure};

/// The `regex` crate has no look-around, so each fragment that uses it has an equivalent here.
const LOOK_AROUND: [(&str, &str); 4] = [
    // Not blank.
    (r"(?!\s*$).+", r"[ \t\x0B\x0C]*\S.*"),
    // Does not start with `aws.`.
    (r"(?=[/\.\-_A-Za-z0-9]+)((?!aws\.).*)", r"([/.\-_A-Zb-z0-9].*|a([^w].*|w([^s].*|s([^.].*)?)?)?)"),
    // Does not start with `system.`.
    (
        r"(^(?!(system\x2e)))(^[_a-zA-Z0-9])([^$]*)",
        r"([_a-rt-zA-Z0-9]|s[^y$]|sy[^s$]|sys[^t$]|syst[^e$]|syste[^m$]|system[^.$])[^$]*|s|sy|sys|syst|syste|system",
    ),
    // Does not end with a dot.
    (r"[0-9A-Za-z\.\-_]*(?<!\.)", r"([0-9A-Za-z.\-_]*[0-9A-Za-z\-_])?"),
];

/// AWS matches the whole value, and Java's shorthand classes cover ASCII only.
pub fn translate(java: &str) -> Result<String> {
    let plain = LOOK_AROUND.iter().fold(java.to_owned(), |pattern, (from, to)| pattern.replace(from, to));
    ensure!(!["(?!", "(?=", "(?<"].iter().any(|syntax| plain.contains(syntax)), "look-around in {java}");
    let mut translated = String::new();
    let mut characters = plain.chars();
    while let Some(character) = characters.next() {
        if character != '\\' {
            translated.push(character);
            continue;
        }
        match characters.next() {
            Some('d') => translated.push_str("[0-9]"),
            Some('w') => translated.push_str("[[:word:]]"),
            Some('s') => translated.push_str("[[:space:]]"),
            Some('S') => translated.push_str("[[:^space:]]"),
            escaped => translated.extend(['\\'].into_iter().chain(escaped)),
        }
    }
    Ok(format!("^(?:{translated})$"))
}

#[cfg(test)]
mod tests {
    use super::translate;

    #[test]
    fn anchors_and_narrows_shorthand_classes() {
        assert_eq!(translate(r"[\w-]+:\d\\d").unwrap(), r"^(?:[[[:word:]]-]+:[0-9]\\d)$");
    }

    #[test]
    fn refuses_unknown_look_around() {
        assert!(translate("(?!x).*").is_err());
    }
}
