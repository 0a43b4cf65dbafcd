"""Staff lists in each language of the vocabulary. Everyone here is fictional."""

from datetime import date

import pytest

from regleta_personnel.application.importing.headers import meanings
from regleta_personnel.application.importing.mapping import map_columns
from regleta_personnel.application.importing.names import read_names
from regleta_personnel.application.importing.table import Findings, read_columns
from regleta_personnel.application.importing.values import read_dates, status_of
from regleta_personnel.application.importing.vocabulary import by_field, keys

TODAY = date(2025, 6, 1)
FILES = {
    "de": """Pers.-Nr.;Vorname;Name;Abteilung;Eintritt;Austritt;Gehalt in EUR;Telefon
1;Bruno;Muster;Sales;15. März 2019;30.06.2023;52.000,00;k.A.
Summe;;;;;;52.000,00;""",
    "fr": """Matricule;Nom;Prénom;Service;Date d’embauche;Date de sortie (jj/mm/aaaa);Salaire brut;Téléphone
1;Muster;Bruno;Sales;vendredi 15 mars 2019;30 juin 2023;52 000,00;N/C""",
    "pt": """Matrícula;Nome;Sobrenome;Setor;Data de admissão;Data de desligamento;Salário;Telefone
1;Bruno;Muster;Sales;sexta-feira, 15 de março de 2019;30/jun/2023;52.000,00;N/D""",
    "it": """Matricola;Cognome;Nome;Reparto;Data assunzione;Data di cessazione;RAL;Telefono
1;Muster;Bruno;Sales;15 marzo 2019;30-giu-23;52.000;n.d.""",
    "nl": """Personeelsnummer;Voornaam;Naam;Afdeling;In dienst;Uit dienst;Jaarsalaris;Telefoon
1;Bruno;Muster;Sales;15 mrt. 2019;30-06-2023;52000;n.v.t.""",
}


def mapped(*lines):
    findings = Findings()
    columns = read_columns([line.split(";") for line in lines], (), findings)
    return map_columns(columns, {}, {}, (), findings), " ".join(findings.notes)


@pytest.mark.parametrize("language", FILES)
def test_a_leaver_is_read_with_no_options(run_import, stored, language):
    assert "all count as active" not in run_import(FILES[language])
    [bruno] = stored().values()
    assert (bruno.name, bruno.department, bruno.salary, bruno.phone) == ("Bruno Muster", "Sales", 52000, None)
    assert (bruno.hired_on, bruno.left_on) == (date(2019, 3, 15), date(2023, 6, 30))
    assert (bruno.status(TODAY), bruno.extra) == ("inactive", {})


def test_every_header_means_its_field_and_no_status_means_both():
    for table in "headers", "loose_headers":
        for field, headers in by_field(table).items():
            assert [header for header in headers if field not in {m.field for m in meanings(header)}] == []
    assert not keys("active") & keys("inactive")
    assert not keys("yes") & keys("no")


@pytest.mark.parametrize(
    ("headers", "cells", "name"),
    [
        ("Voornaam;Tussenvoegsel;Achternaam", "Jan;van der;Berg", "Jan van der Berg"),
        ("Naam;Voorvoegsel;Roepnaam", "Berg;van der;Jan", "Jan van der Berg"),
        ("Naam;Tussenvoegsel", "Berg;van der", "van der Berg"),
        ("Naam;Roepnaam", "J. de Vries;Jan", "J. de Vries"),
        ("Nom;Prénom", "Le Gall;Jean", "Jean Le Gall"),
        ("Nom;Prénom", "Martin;Martin", "Martin Martin"),
        ("Name;First name", "Ana Roa;Ana", "Ana Roa"),
        ("Name;Preferred first name", "Robert Roa;Bob", "Robert Roa"),
        ("Nome completo;Sobrenome", "Ana Roa;Gil", "Ana Roa"),
    ],
)
def test_name_beside_one_part_is_the_other(headers, cells, name):
    assert read_names(mapped(f"id;{headers}", f"1;{cells}")[0], {}, Findings()) == {2: name}


def test_a_later_file_with_only_the_surname_keeps_the_name(run_import, stored):
    run_import("Matricule;Nom;Prénom\n1;Muster;Bruno\n")
    run_import("Matricule;Nom;Salaire\n1;Muster;900\n")
    assert stored()["1"].name == "Bruno Muster"


@pytest.mark.parametrize(
    ("header", "active", "inactive"),
    [
        ("Aktiv", "ja", "nein"),
        ("Ausgeschieden", "nein", "ja"),
        ("Status", "Elternzeit", "ausgetreten"),
        ("Statut", "Congé parental", "Sorti(e)"),
        ("Situação", "Férias", "Desligado"),
        ("Stato", "In forza", "Cessato"),
        ("Uit dienst", "nee", "ja"),
    ],
)
def test_status_words(header, active, inactive):
    assert "status" in mapped(f"id;{header}", f"1;{active}", f"2;{inactive}")[0]
    assert (status_of(active, header), status_of(inactive, header)) == ("active", "inactive")


@pytest.mark.parametrize(
    ("text", "month"),
    [("1er juil. 2020", 7), ("1º de out. de 2020", 10), ("1° maggio 2020", 5), ("1 Maerz 2020", 3)],
)
def test_month_names(text, month):
    fields, _ = mapped("id;hired", f"1;{text}")
    read = read_dates({"hired_on": fields["hired_on"]}, None, TODAY, Findings())
    assert read == {"hired_on": {2: date(2020, month, 1)}}


@pytest.mark.parametrize(
    "headers",
    [
        "Straße;Ort",
        "PLZ;Stadt",
        "Wohnort;Telefon privat;E-Mail (privat);Geburtsort",
        "Notfallkontakt;Telefon",
        "Adresse;Ville;Téléphone personnel;E-mail perso",
        "Contact d'urgence;Téléphone",
        "Morada;Localidade;E-mail pessoal",
        "CEP;Cidade;Nome da mãe",
        "Indirizzo;Città;Cellulare personale",
        "Huisnummer;Plaats;Woonplaats;Telefoon privé",
        "Noodcontact;Mobiel",
    ],
)
def test_a_private_column_fills_no_field(headers):
    assert [*mapped(f"id;{headers}", "1" + ";text" * len(headers.split(";")))[0]] == ["id"]


def test_an_email_address_is_no_street_address():
    assert "location" in mapped("id;Adresse e-mail;Ville", "1;a@example.com;Lyon")[0]


@pytest.mark.parametrize(
    "header", ["Salary EUR", "Salary per hour", "Hourly rate", "Gehalt (brutto, jährlich)"]
)
def test_headers_of_pay(header):
    fields, _ = mapped(f"id;{header};Währung;Pay type", "1;20;EUR;Hourly")
    assert fields.keys() == {"id", "salary", "currency", "pay_period"}


def test_with_no_status_the_columns_that_may_show_leavers_are_named():
    _, note = mapped(
        "id;Kündigungsgrund;Slutdatum;Läge;Shoe;Printed",
        "1;Umzug;2023-06-30;Terminated;41;2025-01-01",
        "2;;;Anställd;38;2025-01-01",
    )
    assert "all count as active. 'Kündigungsgrund', 'Slutdatum', 'Läge' may say otherwise" in note
    assert "active. 'Here' may say" in mapped("id;Here;Sex;Block", "1;Y;F;A", "2;N;M;A")[1]
    assert mapped("id;Shoe", "1;41")[1].endswith("all count as active.")
