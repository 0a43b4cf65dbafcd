-- A staff store as the release of revision 0002 wrote it: four imports and an agent's changes. All are fictional.
CREATE SCHEMA regleta_staff_personnel;
CREATE TABLE regleta_staff_personnel.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE regleta_staff_personnel.changes (
    number bigint NOT NULL,
    employee_id text NOT NULL,
    action text NOT NULL,
    agent text NOT NULL,
    made_at text NOT NULL,
    file text,
    fields json NOT NULL
);
CREATE SEQUENCE regleta_staff_personnel.changes_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE regleta_staff_personnel.changes_number_seq OWNED BY regleta_staff_personnel.changes.number;
CREATE TABLE regleta_staff_personnel.employees (
    id text NOT NULL,
    name text,
    email text,
    phone text,
    title text,
    department text,
    manager_id text,
    location text,
    stated_status text,
    hired_on date,
    left_on date,
    birth_date date,
    salary double precision,
    extra json NOT NULL
);
CREATE TABLE regleta_staff_personnel.imported_headers (
    field text NOT NULL,
    header text NOT NULL
);
CREATE TABLE regleta_staff_personnel.known_words (
    letters integer NOT NULL,
    word text NOT NULL COLLATE pg_catalog."C",
    backwards text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE regleta_staff_personnel.search_keys (
    number bigint NOT NULL,
    id text NOT NULL COLLATE pg_catalog."C",
    active_until date NOT NULL,
    hired_on date,
    left_on date,
    birth_date date,
    salary double precision,
    manager_id text,
    department_key text NOT NULL,
    nameless boolean NOT NULL,
    name_words text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE regleta_staff_personnel.search_terms (
    rowid bigint NOT NULL,
    terms text NOT NULL,
    lexemes tsvector GENERATED ALWAYS AS (array_to_tsvector(string_to_array(terms, ' '::text))) STORED
);
ALTER TABLE ONLY regleta_staff_personnel.changes ALTER COLUMN number SET DEFAULT nextval('regleta_staff_personnel.changes_number_seq'::regclass);
INSERT INTO regleta_staff_personnel.alembic_version VALUES ('0002');
INSERT INTO regleta_staff_personnel.changes VALUES (1, '7', 'created', 'admin', '2026-12-31T12:32:42.073325+00:00', 'contractors.csv', '{}');
INSERT INTO regleta_staff_personnel.changes VALUES (2, '8', 'created', 'admin', '2026-12-31T12:32:42.073325+00:00', 'contractors.csv', '{}');
INSERT INTO regleta_staff_personnel.changes VALUES (3, '1', 'created', 'admin', '2026-12-31T12:32:44.690649+00:00', 'staff.csv', '{}');
INSERT INTO regleta_staff_personnel.changes VALUES (4, '2', 'created', 'admin', '2026-12-31T12:32:44.690649+00:00', 'staff.csv', '{}');
INSERT INTO regleta_staff_personnel.changes VALUES (5, '3', 'created', 'admin', '2026-12-31T12:32:44.690649+00:00', 'staff.csv', '{}');
INSERT INTO regleta_staff_personnel.changes VALUES (6, '4', 'created', 'admin', '2026-12-31T12:32:44.690649+00:00', 'staff.csv', '{}');
INSERT INTO regleta_staff_personnel.changes VALUES (7, '5', 'created', 'admin', '2026-12-31T12:32:44.690649+00:00', 'staff.csv', '{}');
INSERT INTO regleta_staff_personnel.changes VALUES (8, '7', 'updated', 'admin', '2026-12-31T12:32:44.690649+00:00', 'staff.csv', '{"salary": ["30000.0", "52000.0"], "department": [null, "Audit"], "manager_id": [null, "1"], "hired_on": [null, "2022-01-01"]}');
INSERT INTO regleta_staff_personnel.changes VALUES (9, '9', 'created', 'admin', '2026-12-31T12:32:46.843188+00:00', 'abroad.csv', '{}');
INSERT INTO regleta_staff_personnel.changes VALUES (10, '10', 'created', 'admin', '2026-12-31T12:32:46.843188+00:00', 'abroad.csv', '{}');
INSERT INTO regleta_staff_personnel.changes VALUES (11, '1', 'updated', 'admin', '2026-12-31T12:32:49.201976+00:00', 'raises.csv', '{"salary": ["130000.0", "135000.0"]}');
INSERT INTO regleta_staff_personnel.changes VALUES (12, '3', 'updated', 'admin', '2026-12-31T12:32:49.201976+00:00', 'raises.csv', '{"department": ["Sales", "Support"]}');
INSERT INTO regleta_staff_personnel.changes VALUES (13, '5', 'updated', 'hr', '2026-12-31T12:32:52.012867+00:00', NULL, '{"salary": ["30.0", "64000.0"], "title": [null, "Lead"]}');
INSERT INTO regleta_staff_personnel.changes VALUES (14, '6', 'created', 'hr', '2026-12-31T12:32:54.315240+00:00', NULL, '{}');
INSERT INTO regleta_staff_personnel.changes VALUES (15, '6', 'deactivated', 'hr', '2026-12-31T12:32:56.580749+00:00', NULL, '{"status": ["active", "inactive"], "left_on": [null, "2024-02-29"]}');
INSERT INTO regleta_staff_personnel.employees VALUES ('8', 'Hana Swift', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 31000, '{"Pay (currency)": "\u00a3"}');
INSERT INTO regleta_staff_personnel.employees VALUES ('2', 'Bo Wren', NULL, NULL, NULL, 'Sales', '1', NULL, NULL, '2020-01-01', '2990-06-30', NULL, 25.5, '{"Salary (currency)": "$ per hour"}');
INSERT INTO regleta_staff_personnel.employees VALUES ('4', 'Di Finch', NULL, NULL, NULL, 'Sales', '1', NULL, NULL, '2990-01-01', NULL, NULL, 3000, '{"Salary (currency)": "/month"}');
INSERT INTO regleta_staff_personnel.employees VALUES ('7', 'Gil Teal', NULL, NULL, NULL, 'Audit', '1', NULL, NULL, '2022-01-01', NULL, NULL, 52000, '{"Pay (currency)": "\u20ac"}');
INSERT INTO regleta_staff_personnel.employees VALUES ('9', 'Ida Crane', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 700000, '{"Currency": "SEK", "Pay basis": "Annual"}');
INSERT INTO regleta_staff_personnel.employees VALUES ('10', 'Jo Rook', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 20, '{"Currency": "n/a", "Pay basis": "Salaried"}');
INSERT INTO regleta_staff_personnel.employees VALUES ('1', 'Begoña Ibáñez', NULL, '(206) 555-0101', NULL, 'Board', NULL, NULL, NULL, '2016-03-15', NULL, '1970-01-31', 135000, '{"Union": "North", "Salary (currency)": "\u00a3"}');
INSERT INTO regleta_staff_personnel.employees VALUES ('3', 'Cy Lark', NULL, NULL, NULL, 'Support', '1', NULL, NULL, '2019-01-01', '2021-01-01', NULL, 40000, '{"Salary (currency)": "EUR"}');
INSERT INTO regleta_staff_personnel.employees VALUES ('5', '王小明', NULL, NULL, 'Lead', 'Sales', '1', NULL, NULL, '2021-05-01', NULL, NULL, 64000, '{"Salary (currency)": "$ /hr"}');
INSERT INTO regleta_staff_personnel.employees VALUES ('6', 'Eva Stork', NULL, NULL, NULL, NULL, NULL, NULL, 'inactive', NULL, '2024-02-29', NULL, 1000, '{}');
INSERT INTO regleta_staff_personnel.imported_headers VALUES ('birth_date', 'birth_date');
INSERT INTO regleta_staff_personnel.imported_headers VALUES ('manager_id', 'manager_id');
INSERT INTO regleta_staff_personnel.imported_headers VALUES ('hired_on', 'hired_on');
INSERT INTO regleta_staff_personnel.imported_headers VALUES ('left_on', 'left_on');
INSERT INTO regleta_staff_personnel.imported_headers VALUES ('phone', 'phone');
INSERT INTO regleta_staff_personnel.imported_headers VALUES ('status', 'status');
INSERT INTO regleta_staff_personnel.imported_headers VALUES ('name', 'name');
INSERT INTO regleta_staff_personnel.imported_headers VALUES ('salary', 'Salary');
INSERT INTO regleta_staff_personnel.imported_headers VALUES ('department', 'department');
INSERT INTO regleta_staff_personnel.imported_headers VALUES ('id', 'id');
INSERT INTO regleta_staff_personnel.known_words VALUES (3, 'gil', 'lig');
INSERT INTO regleta_staff_personnel.known_words VALUES (4, 'hana', 'anah');
INSERT INTO regleta_staff_personnel.known_words VALUES (5, 'swift', 'tfiws');
INSERT INTO regleta_staff_personnel.known_words VALUES (4, 'teal', 'laet');
INSERT INTO regleta_staff_personnel.known_words VALUES (5, 'audit', 'tidua');
INSERT INTO regleta_staff_personnel.known_words VALUES (6, 'begona', 'anogeb');
INSERT INTO regleta_staff_personnel.known_words VALUES (2, 'bo', 'ob');
INSERT INTO regleta_staff_personnel.known_words VALUES (5, 'board', 'draob');
INSERT INTO regleta_staff_personnel.known_words VALUES (2, 'cy', 'yc');
INSERT INTO regleta_staff_personnel.known_words VALUES (2, 'di', 'id');
INSERT INTO regleta_staff_personnel.known_words VALUES (5, 'finch', 'hcnif');
INSERT INTO regleta_staff_personnel.known_words VALUES (6, 'ibanez', 'zenabi');
INSERT INTO regleta_staff_personnel.known_words VALUES (4, 'lark', 'kral');
INSERT INTO regleta_staff_personnel.known_words VALUES (5, 'sales', 'selas');
INSERT INTO regleta_staff_personnel.known_words VALUES (4, 'wren', 'nerw');
INSERT INTO regleta_staff_personnel.known_words VALUES (1, '小', '小');
INSERT INTO regleta_staff_personnel.known_words VALUES (1, '明', '明');
INSERT INTO regleta_staff_personnel.known_words VALUES (1, '王', '王');
INSERT INTO regleta_staff_personnel.known_words VALUES (5, 'crane', 'enarc');
INSERT INTO regleta_staff_personnel.known_words VALUES (3, 'ida', 'adi');
INSERT INTO regleta_staff_personnel.known_words VALUES (2, 'jo', 'oj');
INSERT INTO regleta_staff_personnel.known_words VALUES (4, 'rook', 'koor');
INSERT INTO regleta_staff_personnel.known_words VALUES (7, 'support', 'troppus');
INSERT INTO regleta_staff_personnel.known_words VALUES (4, 'lead', 'dael');
INSERT INTO regleta_staff_personnel.known_words VALUES (3, 'eva', 'ave');
INSERT INTO regleta_staff_personnel.known_words VALUES (5, 'stork', 'krots');
INSERT INTO regleta_staff_personnel.search_keys VALUES (2, '8', '9999-12-31', NULL, NULL, NULL, 31000, NULL, '', false, ' hana swift');
INSERT INTO regleta_staff_personnel.search_keys VALUES (4, '2', '2990-06-30', '2020-01-01', '2990-06-30', NULL, 25.5, '1', 'sales', false, ' bo wren');
INSERT INTO regleta_staff_personnel.search_keys VALUES (6, '4', '9999-12-31', '2990-01-01', NULL, NULL, 3000, '1', 'sales', false, ' di finch');
INSERT INTO regleta_staff_personnel.search_keys VALUES (8, '7', '9999-12-31', '2022-01-01', NULL, NULL, 52000, '1', 'audit', false, ' gil teal');
INSERT INTO regleta_staff_personnel.search_keys VALUES (9, '9', '9999-12-31', NULL, NULL, NULL, 700000, NULL, '', false, ' ida crane');
INSERT INTO regleta_staff_personnel.search_keys VALUES (10, '10', '9999-12-31', NULL, NULL, NULL, 20, NULL, '', false, ' jo rook');
INSERT INTO regleta_staff_personnel.search_keys VALUES (11, '1', '9999-12-31', '2016-03-15', NULL, '1970-01-31', 135000, NULL, 'board', false, ' begona ibanez');
INSERT INTO regleta_staff_personnel.search_keys VALUES (12, '3', '2021-01-01', '2019-01-01', '2021-01-01', NULL, 40000, '1', 'support', false, ' cy lark');
INSERT INTO regleta_staff_personnel.search_keys VALUES (13, '5', '9999-12-31', '2021-05-01', NULL, NULL, 64000, '1', 'sales', false, ' 王 小 明');
INSERT INTO regleta_staff_personnel.search_keys VALUES (14, '6', '0001-01-01', NULL, '2024-02-29', NULL, 1000, NULL, '', false, ' eva stork');
INSERT INTO regleta_staff_personnel.search_terms VALUES (2, 'nhana nswift phana pswift p8 s31000 s0', DEFAULT);
INSERT INTO regleta_staff_personnel.search_terms VALUES (4, 'nbo nwren pbo pwren p2 psales s25 s5 sper shour', DEFAULT);
INSERT INTO regleta_staff_personnel.search_terms VALUES (6, 'ndi nfinch pdi pfinch p4 psales s3000 s0 smonth', DEFAULT);
INSERT INTO regleta_staff_personnel.search_terms VALUES (8, 'ngil nteal pgil pteal p7 paudit s52000 s0', DEFAULT);
INSERT INTO regleta_staff_personnel.search_terms VALUES (9, 'nida ncrane pida pcrane p9 s700000 s0 ssek sannual', DEFAULT);
INSERT INTO regleta_staff_personnel.search_terms VALUES (10, 'njo nrook pjo prook p10 s20 s0 sn sa ssalaried', DEFAULT);
INSERT INTO regleta_staff_personnel.search_terms VALUES (11, 'nbegona nibanez pbegona pibanez p1 p206 p555 p0101 pboard s135000 s0 s1970 s01 s31 snorth', DEFAULT);
INSERT INTO regleta_staff_personnel.search_terms VALUES (12, 'ncy nlark pcy plark p3 psupport s40000 s0 seur', DEFAULT);
INSERT INTO regleta_staff_personnel.search_terms VALUES (13, 'n王 n小 n明 p王 p小 p明 p5 plead psales s64000 s0 shr tlead', DEFAULT);
INSERT INTO regleta_staff_personnel.search_terms VALUES (14, 'neva nstork peva pstork p6 s1000 s0', DEFAULT);
SELECT pg_catalog.setval('regleta_staff_personnel.changes_number_seq', 15, true);
ALTER TABLE ONLY regleta_staff_personnel.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY regleta_staff_personnel.changes
    ADD CONSTRAINT changes_pkey PRIMARY KEY (number);
ALTER TABLE ONLY regleta_staff_personnel.employees
    ADD CONSTRAINT employees_pkey PRIMARY KEY (id);
ALTER TABLE ONLY regleta_staff_personnel.imported_headers
    ADD CONSTRAINT imported_headers_pkey PRIMARY KEY (field);
ALTER TABLE ONLY regleta_staff_personnel.known_words
    ADD CONSTRAINT known_words_pkey PRIMARY KEY (letters, word);
ALTER TABLE ONLY regleta_staff_personnel.search_keys
    ADD CONSTRAINT search_keys_pkey PRIMARY KEY (number);
ALTER TABLE ONLY regleta_staff_personnel.search_terms
    ADD CONSTRAINT search_terms_pkey PRIMARY KEY (rowid);
CREATE INDEX changes_by_employee ON regleta_staff_personnel.changes USING btree (employee_id, number);
CREATE INDEX known_words_backwards ON regleta_staff_personnel.known_words USING btree (letters, backwards);
CREATE INDEX search_keys_by_department ON regleta_staff_personnel.search_keys USING btree (department_key, name_words, id, active_until, hired_on);
CREATE UNIQUE INDEX search_keys_by_id ON regleta_staff_personnel.search_keys USING btree (id);
CREATE INDEX search_keys_by_manager ON regleta_staff_personnel.search_keys USING btree (manager_id);
CREATE INDEX search_keys_by_name ON regleta_staff_personnel.search_keys USING btree (name_words, id, active_until, hired_on);
CREATE INDEX search_terms_by_lexeme ON regleta_staff_personnel.search_terms USING gin (lexemes) WITH (gin_pending_list_limit='512');
