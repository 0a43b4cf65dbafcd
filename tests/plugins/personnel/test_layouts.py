"""The column layouts of HR systems and public files, written from memory. Everyone here is fictional.

Each file has Ana, and Li, who reported to her and has left. A field that a case does not name must be empty.
"""

from datetime import date

import pytest

from regleta import RegletaError

TODAY = date(2025, 6, 1)
LI = {
    "name": "Li Wu",
    "email": "li@example.com",
    "phone": "555 0102",
    "title": "Analyst",
    "department": "Sales",
    "location": "Lima",
    "hired_on": date(2020, 3, 15),
    "left_on": date(2023, 6, 30),
    "salary": 32000.5,
    "birth_date": date(1990, 12, 25),
}
# The file, Ana's id, Li's id, and the fields that the layout lacks.
LAYOUTS = {
    "BambooHR": (
        """Employee #,"Last name, First name",Preferred Name,Employment Status,Hire Date,Termination Date,\
Job Title,Division,Department,Location,Reporting to,Home Email,Work Email,Home Phone,Mobile Phone,Work Phone,\
Pay rate,Pay type,Birth Date,SSN,Address Line 1,City
1,"Roa, Ana",Anita,Full-Time,01/02/2015,0000-00-00,CEO,West,Board,Oslo,,a@x.test,ana@example.com,1,2,3,\
90000.00 USD,Salary,01/01/1970,000-00-0001,1 Elm St,Tala
2,"Wu, Li",Lee,Terminated,03/15/2020,06/30/2023,Analyst,West,Sales,Lima,Ana Roa,l@x.test,li@example.com,4,5,\
555 0102,32000.50 USD,Salary,12/25/1990,000-00-0002,2 Elm St,Tala""",
        "1 2",
    ),
    "Workday": (
        """Current and Terminated Worker Details
Effective as of,06/01/2025
Organizations,All

Employee ID,Worker,Worker Type,Active Status,Position,Business Title,Job Profile,Supervisory Organization,\
Worker's Manager,Location,Email - Primary Home,Email - Primary Work,Phone - Primary Work,\
Original Hire Date,Hire Date,Termination Date,Total Base Pay Annualized - Amount,Date of Birth
21001,Ana Roa (On Leave) (21001),Employee,Yes,P-1 CEO,CEO,Chief,Board,,Oslo,a@x.test,ana@example.com,3,\
1/2/2015,1/2/2015,,"90,000.00",1/1/1970
21002,Li Wu (21002),Employee,,P-2 Analyst,Analyst,Analyst II,Sales,Ana Roa (21001),Lima,l@x.test,\
li@example.com,555 0102,1/2/2010,3/15/2020,6/30/2023,"32,000.50",12/25/1990""",
        "21001 21002",
    ),
    "Personio": (
        """First name (legal);Last name (legal);Email;Status;Position;Department;Team;Workplace;Supervisor;\
Hire date;Contract ends;Termination date;Fix salary;Birthday;IBAN
Ana;Roa;ana@example.com;Onboarding;CEO;Board;A;Oslo;;02.01.2015;;;90.000,00;01.01.1970;XX01
Li;Wu;li@example.com;Inactive;Analyst;Sales;B;Lima;Ana Roa;15.03.2020;31.12.2030;30.06.2023;32.000,50;\
25.12.1990;XX02""",
        "ana@example.com li@example.com phone",
    ),
    "Factorial": (
        """Identificador;Nombre;Apellidos;Email;Email personal;Número de teléfono;Equipo;Puesto de trabajo;\
Lugar de trabajo;Responsable;Fecha de inicio de contrato;Fecha de baja;Salario bruto anual (€);\
Fecha de nacimiento;Dirección;Ciudad;Contacto de emergencia;Teléfono de emergencia
00000000T;Ana;Roa;ana@example.com;a@x.test;3;Board;CEO;Oslo;;02/01/2015;;90000;01/01/1970;Mayor 1;Tala;Bo;9
00000001R;Li;Wu;li@example.com;l@x.test;555 0102;Sales;Analyst;Lima;Ana Roa;15/03/2020;30/06/2023;32000,5;\
25/12/1990;Mayor 2;Tala;Cy;8""",
        "ana@example.com li@example.com",
    ),
    "ADP": (
        """Company Code,File Number,Position ID,Associate ID,Payroll Name,Tax ID (SSN),Position Status,\
Job Title Code,Job Title Description,Home Department Code,Home Department Description,Location Code,\
Location Description,Reports To Name,Reports To Associate ID,Hire/Rehire Date,Termination Date,\
Regular Pay Rate Amount,Annual Salary,Birth Date,Personal Contact: Personal Email,Work Contact: Work Email,\
Work Contact: Work Phone,Primary Address: City
XYZ,000101,XYZ000101,G3A,"Roa, Ana",000-00-0001,L - Leave,C,CEO,100,Board,O,Oslo,,,01/02/2015,,\
"$3,461.54","$90,000.00",01/01/1970,a@x.test,ana@example.com,3,Tala
XYZ,000102,XYZ000102,G3B,"Wu, Li",000-00-0002,T - Terminated,A,Analyst,200,Sales,L,Lima,"Roa, Ana",G3A,\
03/15/2020,06/30/2023,"$1,230.79","$32,000.50",12/25/1990,l@x.test,li@example.com,555 0102,Tala
Grand Total,,,,,,,,,,,,,,,,,"$4,692.33","$122,000.50",,,,,""",
        "G3A G3B",
    ),
    "SuccessFactors": (
        """STATUS,USERID,USERNAME,FIRSTNAME,LASTNAME,MI,EMAIL,MANAGER,HR,DEPARTMENT,JOBCODE,DIVISION,LOCATION,\
HIREDATE,EMPID,TITLE,BIZ_PHONE,ADDR1,CITY
Status,User ID,Username,First Name,Last Name,Middle Name,Email,Manager,Human Resource,Department,Job Code,\
Division,Location,Hire Date,Employee Id,Title,Business Phone,Address Line 1,City
active,aroa,aroa,Ana,Roa,,ana@example.com,NO_MANAGER,NO_HR,Board,C1,West,Oslo,01/02/2015,101,CEO,3,1 Elm,Tala
inactive,lwu,lwu,Li,Wu,,li@example.com,aroa,NO_HR,Sales,A1,West,Lima,03/15/2020,102,Analyst,555 0102,2 Elm,\
Tala""",
        "101 102 left_on salary birth_date",
    ),
    "SAP": (
        """Pers.No.\tLast name\tFirst name\tEmployment Status\tOrganizational Unit\tPosition\tEntry Date\t\
Leaving date\tDate of Birth\tAnnual salary\tSuperior
00001001\tRoa\tAna\tActive\tBoard\tCEO\t02.01.2015\t31.12.9999\t01.01.1970\t90.000,00\t
00001002\tWu\tLi\tWithdrawn\tSales\tAnalyst\t15.03.2020\t30.06.2023\t25.12.1990\t32.000,50\t1001""",
        "00001001 00001002 email phone location",
    ),
    "A3": (
        """Empresa: 00001 - EJEMPLO S.L.;;;;;;;;;;;
Trabajador;Apellidos y nombre;N.I.F.;Nº Afiliación S.S.;Centro;Dpto.;Categoría;Fec. Alta;Fec. Baja;\
Motivo baja;Fec. Nacim.;Bruto anual
000001;Roa, Ana;00000000T;01;Oslo;Board;CEO;02/01/15;  /  /  ;;01/01/70;90.000,00
000002;Wu, Li;00000001R;02;Lima;Sales;Analyst;15/03/20;30/06/23;Despido;25/12/90;32.000,50""",
        "000001 000002 email phone no-manager",
    ),
    "Sage": (
        """CodigoEmpleado;NombreEmpleado;PrimerApellidoEmpleado;SegundoApellidoEmpleado;Dni;FechaAlta;FechaBaja;\
FechaNacimiento;Departamento;DescripcionPuesto;CodigoResponsable
1;Ana;Roa;;00000000T;02-01-2015 0:00:00;;01-01-1970 0:00:00;Board;CEO;
2;Li;Wu;;00000001R;15-03-2020 0:00:00;30-06-2023 0:00:00;25-12-1990 0:00:00;Sales;Analyst;1""",
        "1 2 email phone location salary",
    ),
    "CONTPAQi": (
        """Código,Ap. Paterno,Ap. Materno,Nombre(s),R.F.C.,CURP,NSS,Estatus,Fecha de alta,Fecha de baja,\
Departamento,Puesto,Salario diario,Estado,Estado civil,Fecha de nacimiento,Ciudad de nacimiento
001,Roa,,Ana,XAXX010101000,X1,01,R,02/01/2015,30/12/1899,Board,CEO,"$90,000.00",Jalisco,S,01/01/1970,Tala
002,Wu,,Li,XAXX010101001,X2,02,B,15/03/2020,30/06/2023,Sales,Analyst,"$32,000.50",Colima,C,25/12/1990,Tala""",
        "001 002 email phone location no-manager",
    ),
    "Active Directory": (
        r"""#TYPE Selected.Microsoft.ActiveDirectory.Management.ADUser
"SamAccountName","EmployeeID","Name","GivenName","Surname","mail","telephoneNumber","HomePhone","Title",\
"Department","physicalDeliveryOfficeName","Manager","Enabled"
"aroa",,"Ana Roa","Ana","Roa","ana@example.com","3","1","CEO","Board","Oslo",,"True"
"lwu",,"Li Wu","Li","Wu","li@example.com","555 0102","2","Analyst","Sales","Lima",\
"CN=Roa\, Ana,OU=Staff,DC=example,DC=com","False"
""".replace("\\\n", ""),
        "aroa lwu hired_on left_on salary birth_date",
    ),
    "sample with managers numbered apart": (
        """Employee_Name,EmpID,MarriedID,EmpStatusID,DeptID,Salary,Termd,PositionID,Position,State,Zip,DOB,\
DateofHire,DateofTermination,TermReason,EmploymentStatus,Department,ManagerName,ManagerID
"Roa, Ana  ",10001,0,1,1,90000,0,1,CEO,MA,01960,01/01/70,1/2/2015,,N/A-StillEmployed,Active,Board    ,\
Board of Directors,9
"Wu, Li",10002,1,5,2,32000.5,1,2,Analyst,MA,02148,12/25/90,3/15/2020,6/30/2023,hours,Voluntarily Terminated,\
Sales      ,Ana Roa,22""",
        "10001 10002 email phone location",
    ),
    "sample with loose headers": (
        """EmpID,FirstName,LastName,StartDate,ExitDate,Title,Supervisor,ADEmail,BusinessUnit,EmployeeStatus,\
EmployeeType,PayZone,DepartmentType,Division,DOB,State
1,Ana,Roa,02-Jan-15,,CEO,,ana@example.com,CCDR,Future Start,Contract,Zone C,Board,Aerial,01-01-1970,MA
2,Li,Wu,15-Mar-20,30-Jun-23,Analyst,Ana Roa,li@example.com,EW,Terminated for Cause,Full-Time,Zone A,Sales,\
Aerial,25-12-1990,MA""",
        "1 2 phone location salary",
    ),
    "sample of attrition": (
        """Age,Attrition,DailyRate,Department,EmployeeCount,EmployeeNumber,JobLevel,JobRole,MonthlyIncome
55,No,1102,Board,1,1,5,CEO,90000
34,Yes,279,Sales,1,2,2,Analyst,32000.5""",
        "1 2 name email phone location hired_on left_on birth_date no-manager",
    ),
}


@pytest.mark.parametrize("system", LAYOUTS)
def test_a_layout_is_read_with_no_options(run_import, stored, system):
    text, facts = LAYOUTS[system]
    ana_id, li_id, *lacking = facts.split()
    run_import(text)
    staff = stored()
    assert staff.keys() == {ana_id, li_id}
    ana, li = staff[ana_id], staff[li_id]
    assert {name: getattr(li, name) for name in LI} == LI | dict.fromkeys(LI.keys() & lacking)
    assert li.manager_id == (None if "no-manager" in lacking else ana_id)
    assert (ana.status(TODAY), li.status(TODAY)) == ("active", "inactive")
    assert (ana.name, ana.manager_id, ana.left_on) == (None if "name" in lacking else "Ana Roa", None, None)
    assert "2 unchanged" in run_import(text)


def test_a_public_payroll_with_no_ids_and_namesakes_can_be_numbered(run_import, stored):
    text = """Name,Job Titles,Department,Full or Part-Time,Salary or Hourly,Annual Salary,Hourly Rate
"WU,  LI J",CLERK,FINANCE,F,Salary,$50000.00,
"WU,  LI J",DRIVER,WATER,P,Hourly,,$20.50"""
    with pytest.raises(RegletaError, match="--map row=id"):
        run_import(text)
    run_import(text, "--map", "row=id")
    assert [(person.id, person.name, person.title, person.salary) for person in stored().values()] == [
        ("1", "LI J WU", "CLERK", 50000),
        ("2", "LI J WU", "DRIVER", 20.5),
    ]
