//! Telling the names of columns from SQL's keywords, of which the parser knows a thousand.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

/// The keywords that an operand follows.
const BEFORE_OPERAND: [Keyword; 5] = [Keyword::AND, Keyword::OR, Keyword::BETWEEN, Keyword::LIKE, Keyword::ILIKE];
/// The other keywords that may follow an operand.
const AFTER_OPERAND: [Keyword; 3] = [Keyword::NOT, Keyword::IN, Keyword::IS];

fn is_constant(token: &Token) -> bool {
    matches!(
        token,
        Token::Number(..) | Token::SingleQuotedString(_) | Token::HexStringLiteral(_) | Token::Placeholder(_)
    )
}

/// Whether a keyword that stands where an operand is due is one by itself, and not the start of `DATE '2024-05-01'`.
fn is_name(keyword: Keyword, next: &Token) -> bool {
    match (keyword, next) {
        (Keyword::NULL | Keyword::TRUE | Keyword::FALSE, _) => false,
        (Keyword::NOT, _) => {
            matches!(next, Token::Eq | Token::DoubleEq | Token::Neq | Token::Lt | Token::LtEq | Token::Gt | Token::GtEq)
        }
        (_, Token::Word(next)) => BEFORE_OPERAND.contains(&next.keyword) || AFTER_OPERAND.contains(&next.keyword),
        _ => !is_constant(next) && !matches!(next, Token::LParen | Token::Colon),
    }
}

/// Makes a plain name of each keyword that stands where only a name can, as in `user = 'a'` or `order IS NULL`.
pub fn unreserve_names(tokens: &mut [TokenWithSpan]) {
    let mut tokens = tokens
        .iter_mut()
        .map(|token| &mut token.token)
        .filter(|token| !matches!(token, Token::Whitespace(_)))
        .peekable();
    let mut is_operand_due = true;
    while let Some(token) = tokens.next() {
        is_operand_due = match token {
            Token::Word(word) if is_operand_due => {
                if is_name(word.keyword, tokens.peek().map_or(&Token::EOF, |next| next)) {
                    word.keyword = Keyword::NoKeyword;
                }
                word.keyword == Keyword::NOT
            }
            Token::Word(word) => BEFORE_OPERAND.contains(&word.keyword),
            Token::RParen | Token::DoubleColon => false,
            _ => !is_constant(token),
        };
    }
}
