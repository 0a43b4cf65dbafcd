"""The many spellings of a currency or a pay period, each brought to the one that is stored."""

import re
import unicodedata

from regleta_personnel.domain.employee import PayPeriod
from regleta_personnel.domain.search import fold

# ISO 4217, less the codes that are common words, which count only when they stand alone in capitals.
_CODES = """AED AFN AMD AOA ARS AUD AZN BAM BBD BDT BGN BHD BMD BND BOB BRL BSD BWP BYN BZD CAD CDF CHF CLP
    CNY COP CRC CVE CZK DKK DOP DZD EGP ETB EUR FJD GBP GEL GHS GTQ HKD HNL HTG HUF IDR ILS INR IQD IRR ISK
    JMD JOD JPY KES KGS KHR KRW KWD KYD KZT LAK LBP LKR LYD MAD MDL MGA MKD MMK MNT MOP MUR MWK MXN MYR MZN
    NAD NGN NIO NOK NPR NZD OMR PAB PEN PGK PHP PKR PLN PYG QAR RON RSD RUB RWF SAR SEK SGD THB TND TRY TTD
    TWD TZS UAH UGX USD UYU UZS VES VND XAF XCD XOF XPF ZAR ZMW"""
# A sign that several countries share stays a sign: dollars may be Canadian, and are then no match for USD.
_SPELLINGS = {
    "GBP": "£, pound, pounds, sterling, pound sterling, pounds sterling, british pound, british pounds",
    "EUR": "€, euro, euros",
    "USD": "US$, U$S, $US, us dollar, us dollars, united states dollar",
    "CAD": "C$, CA$, CAN$, canadian dollar, canadian dollars",
    "AUD": "A$, AU$, australian dollar, australian dollars",
    "NZD": "NZ$",
    "HKD": "HK$",
    "SGD": "S$, SG$",
    "MXN": "MX$, MEX$, peso mexicano, pesos mexicanos, mexican peso",
    "BRL": "R$, reais",
    "PEN": "S/, S/., soles",
    "CHF": "SFr, SFr., swiss franc, swiss francs",
    "INR": "₹, indian rupee",
    "KRW": "₩",
    "ILS": "₪",
    "NGN": "₦",
    "PHP": "₱",
    "PLN": "zł",
    "RUB": "₽",
    "TRY": "₺",
    "UAH": "₴",
    "VND": "₫",
    "JPY": "JP¥, yen",
    "CNY": "CN¥, RMB, yuan",
    "$": "$, dollar, dollars, dolares, peso, pesos",
    "¥": "¥",
    "kr": "kr, kr.",
}
_CURRENCIES = {code.lower(): code for code in _CODES.split()} | {
    fold(spelling.strip()): code for code, known in _SPELLINGS.items() for spelling in known.split(",")
}
_WRITTEN_AS = {
    "$": "USD CAD AUD NZD HKD SGD TWD MXN ARS CLP COP UYU DOP",
    "¥": "JPY CNY",
    "kr": "SEK NOK DKK ISK",
}
_OTHER_CURRENCY = re.compile(r"[A-Z]{3}|[A-Z]{0,3}[$£¥\u20a0-\u20c0]")

# In this order, since bi-weekly holds weekly.
_PERIOD_WORDS: dict[PayPeriod, str] = {
    "two_weeks": r"bi ?weekly|fortnight(ly)?|(two|2) weeks|catorcenal",
    "half_month": r"semi ?monthly|half month|twice (a month|monthly)|quincena|quincenal|quinzenal",
    "year": r"year(ly\w*)?|yr|annual\w*|annum|p ?a|p j|ano|anual(es)?|jahr(es\w*)?|ja?e?hrlich"
    r"|an(?! hour)|annee|annuel(le)?s?|anno|annu[oai]|annuale|ral|jaar\w*",
    "quarter": r"quarter(ly)?|trimestr(e|al|ale|iel)|quartal\w*|kwartaal",
    "month": r"month(ly\w*)?|mo|mth|pcm|p ?m|mes|mensual(es)?|mensal|monat\w*|mtl|mois|mensuel(le)?s?"
    r"|mese|mensile|maand\w*",
    "week": r"week(ly)?|wk|p ?w|semana|semanal|woche\w*|woe?chentlich|semaine|hebdomadaire"
    r"|settimana(le)?|weekloon|wekelijks",
    "day": r"day|daily|diem|p d|dia|diari[oa]|tag|tages\w+|tae?glich|jour|journalier|giorno"
    r"|giornalier[oa]|dag|dagloon",
    "hour": r"hour(ly\w*)?|hr|h|p ?h|hora|horari[oa]|stunde\w*|stue?ndlich|std|heure|horaire|ora"
    r"|orari[oa]|uur\w*",
}
_PERIODS = {period: re.compile(rf"\b(?:brutt?o)?(?:{known})\b") for period, known in _PERIOD_WORDS.items()}
_CONNECTIVE = re.compile(r"\b(per|an?|al|all|ao|por|pro|par|im|every|gross|brut(t?os?)?)\b")
# Such as four-weekly or semi-annual, which are not the period that they mention.
_MULTIPLE = re.compile(r"\b(bi|semi|half|two|four|vier|[24]) (week|month|annual|year)")


def currency_of(text: str) -> str | None:
    """`£`, `gbp` and `Pounds` are all GBP. None if the text is no currency."""
    text = unicodedata.normalize("NFKC", text).strip()
    return _CURRENCIES.get(fold(text)) or (text if _OTHER_CURRENCY.fullmatch(text) else None)


def currency_in(text: str) -> str | None:
    """The currency that a header or a label mentions, as `Salary (EUR)` does."""
    parts = re.findall(r"[a-z]{0,3}\$|[^\W_]+|\S", fold(text))
    found = [_CURRENCIES[part] for part in parts if part in _CURRENCIES]
    return max(found, key=len, default=None)


def may_stand_for(sign: str | None, currency: str | None) -> bool:
    """Whether `currency` is written with that sign, so that the sign says nothing new."""
    return currency in _WRITTEN_AS.get(sign or "", "").split()


def clearer(given: str | None, known: str | None) -> str | None:
    """`given`, unless it is absent or only a sign for `known`."""
    return known if given is None or may_stand_for(given, known) else given


def period_of(text: str) -> PayPeriod | None:
    """`p.a.`, `per year` and `Annual` are all year. None if the text says anything else."""
    plain = _plain(text)
    for period, pattern in _PERIODS.items():
        if pattern.search(plain) and not _CONNECTIVE.sub("", pattern.sub("", plain)).strip():
            return period
    return None


def period_in(text: str) -> PayPeriod | None:
    """The period that a header or a label mentions, as `Hourly rate` does."""
    plain = _plain(text)
    period = next((period for period, pattern in _PERIODS.items() if pattern.search(plain)), None)
    return period if period in ("two_weeks", "half_month") or not _MULTIPLE.search(plain) else None


def _plain(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", fold(text)))
